#include "indexer/maintenance.h"

#include "common/clock.h"
#include "common/explanation.h"
#include "common/list.h"
#include "common/log.h"
#include "common/pg/constants.h"
#include "common/pg/event_triggers.h"
#include "common/pg/lease.h"
#include "common/pg/lineage.h"
#include "common/retry.h"
#include "common/task.h"

#include <poll.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    POLL_MS = 250,                 /* between polls of the generation */
    ROUND_MS = 2000,               /* between queries for jobs, unless something wakes the thread */
    ROUND_MS_FOR_EACH_INDEX = 100, /* that query takes longer with each index */
    WORKERS_LEASE_SECONDS = 2,     /* short, since a worker that starts waits to see a renewal */
    PURGE_MS = 5000,
    ADVANCES_MS = 1000,
    SWEEP_SLICE_MS = 1000,
    REQUEST_MS = 5000, /* between repeats of one request for a refill */
};

/* One item of outdex.maintenance_jobs(). */
struct job {
    const char *kind, *index, *source, *table;
    int64_t build_id, version;
    bool is_due;
};

struct refill_request {
    int64_t build_id, version, asked_at; /* a version of 0 asks only for a mark */
    char *source;
};

struct sweep_place {
    int64_t build_id, version;
    char *source;
    char *place; /* as outdex.sweep() gave it; NULL before the first step */
};

/* There are two threads. Marks count only once their sweep has run, so the sweeper does only short jobs. The builder
 * does those that may take long, such as creating a B-tree or reaching a source. */
struct job_thread {
    struct maintenance *maintenance;
    bool (*work)(struct job_thread *thread, struct error *error);
    struct task *task;
    struct pg *pg;
    int wakeup; /* an eventfd */
    bool is_woken;
    int64_t round_due;
    struct retry job_retry;
};

struct maintenance {
    const struct config *config;
    const struct endpoint *store;
    refill_requester *request_refill;
    char *subject;
    struct spares *spares;
    struct job_thread sweeper, builder;
    _Atomic int64_t generation;
    atomic_bool reaches_store, is_refused;
    atomic_int members;
    struct pg_lease workers_lease;           /* the sweeper's */
    bool has_incomplete_builds;              /* the sweeper's */
    int64_t purge_due, advances_due;         /* the sweeper's */
    LIST_OF(struct sweep_place) sweeps;      /* the sweeper's */
    LIST_OF(struct refill_request) requests; /* the builder's */
};

void store_build_error(struct pg *pg, int64_t build_id, const char *stage, const struct error *cause)
{
    AUTO_FREE char *text = cause ? explanation_of(cause) : NULL;
    struct error unrecorded;

    /* Stopping cuts waits short. The next daemon must not find that as a fault of the index. */
    if (cause && stop_requested())
        return;
    if (!pg_run(pg, &unrecorded, "select outdex.note_build_error($1, $2, $3, $4)", PG_INTEGER(build_id), stage, text,
                PG_BOOLEAN(cause && pg_is_lock_conflict(cause))))
        pg_rollback(pg);
}

static struct sweep_place *place_of(struct maintenance *maintenance, const struct job *job)
{
    each (known, maintenance->sweeps)
        if (known->build_id == job->build_id && text_equal(known->source, job->source)) {
            if (known->version != job->version)
                text_replace(&known->place, NULL);
            known->version = job->version;
            return known;
        }
    return list_add(maintenance->sweeps,
                    (struct sweep_place){job->build_id, job->version, .source = text_copy(job->source)});
}

static void forget_sweeps(struct maintenance *maintenance)
{
    each (sweep, maintenance->sweeps) {
        free(sweep->source);
        free(sweep->place);
    }
    maintenance->sweeps.count = 0;
}

/* A sweep that meets a lock, or has used up its time slice, keeps its place and lets the other jobs go on. */
static bool sweep(struct job_thread *thread, const struct job *job, struct error *error)
{
    struct sweep_place *sweep = place_of(thread->maintenance, job);
    int64_t slice_ends = clock_ms() + SWEEP_SLICE_MS;

    do {
        AUTO_RESULT PGresult *next =
            pg_query(thread->pg, error, "select outdex.sweep($1, $2, $3, $4)", PG_INTEGER(job->build_id), job->source,
                     PG_INTEGER(job->version), sweep->place);

        if (!next && !pg_is_lock_conflict(error))
            return false;
        if (!next) {
            thread->round_due = least(thread->round_due, clock_ms() + POLL_MS);
            return true;
        }
        text_replace(&sweep->place, pg_value(next).data);
    } while (sweep->place && clock_ms() < slice_ends);
    eventfd_write(sweep->place ? thread->wakeup : thread->maintenance->builder.wakeup, 1);
    return true;
}

static bool request_refill(struct job_thread *thread, const struct job *job, struct error *error)
{
    struct maintenance *maintenance = thread->maintenance;
    struct refill_request *request = NULL;

    each (known, maintenance->requests)
        if (known->build_id == job->build_id && text_equal(known->source, job->source) &&
            !known->version == !job->version)
            request = known;
    if (!request)
        request =
            list_add(maintenance->requests, (struct refill_request){job->build_id, .source = text_copy(job->source)});
    if (request->asked_at && request->version == job->version && clock_ms() - request->asked_at < REQUEST_MS)
        return true;
    request->version = job->version;
    request->asked_at = clock_ms();
    return maintenance->request_refill(maintenance->config, job->source, job->table, job->version, error);
}

static void forget_requests(struct maintenance *maintenance)
{
    each (request, maintenance->requests)
        free(request->source);
    maintenance->requests.count = 0;
}

/* The statement takes the build's id, and returns what it did or null. */
static bool take_step(struct job_thread *thread, const char *sql, const struct job *job, struct error *error)
{
    struct pg_statement *statement = PG_STATEMENT(sql, PG_INTEGER(job->build_id));
    statement->deadline_seconds = PG_BULK_SECONDS;
    AUTO_RESULT PGresult *step = pg_execute(thread->pg, statement, error);
    if (step && pg_value(step).data) {
        AUTO_FREE char *subject = text_format("index %s in %s", job->index, thread->maintenance->subject);

        log_info(subject, "%s", pg_value(step).data);
        maintenance_wake(thread->maintenance);
    }
    if (!step)
        name_event_triggers(thread->pg, error);
    return step != NULL;
}

/* Does nothing if the job is the other thread's. */
static bool do_job(struct job_thread *thread, const struct job *job, struct error *error)
{
    if (thread == &thread->maintenance->sweeper && text_equal(job->kind, "timing"))
        thread->maintenance->has_incomplete_builds = true;
    if (thread == &thread->maintenance->sweeper)
        return !text_equal(job->kind, "sweep") || sweep(thread, job, error);
    if (text_equal(job->kind, "refill") || text_equal(job->kind, "mark"))
        return request_refill(thread, job, error);
    if (text_equal(job->kind, "widen"))
        return take_step(thread, "select outdex.widen($1)", job, error);
    if (text_equal(job->kind, "keys"))
        return take_step(thread, "select null from outdex.find_duplicates($1)", job, error);
    if (!text_equal(job->kind, "finish"))
        return true;
    thread->round_due = least(thread->round_due, clock_ms() + POLL_MS);
    return !job->is_due || take_step(thread, "select outdex.finish($1)", job, error);
}

/* A request fails while its source is down, which `status` sees for itself. That is no fault of the store. */
static bool is_worth_storing(const struct job *job, const struct error *error)
{
    if (text_equal(job->kind, "refill") || text_equal(job->kind, "mark"))
        return !error->transient && !pg_is_outage(error);
    return !error->transient || pg_is_lock_conflict(error);
}

/* One job's failure does not keep the others waiting. */
static bool do_jobs(struct job_thread *thread, struct error *error)
{
    struct error failure = {0};

    if (!retry_is_due(&thread->job_retry) || (!thread->is_woken && clock_ms() < thread->round_due))
        return true;
    thread->is_woken = false;
    AUTO_JSON json_t *jobs = pg_json(thread->pg, error, "select outdex.maintenance_jobs()");
    int64_t idle_ms = ROUND_MS_FOR_EACH_INDEX * (int64_t)thread->maintenance->config->indexes.count;
    thread->round_due = clock_ms() + greatest(ROUND_MS, json_array_size(jobs) ? 0 : idle_ms);
    if (json_array_size(jobs) == 0 && thread == &thread->maintenance->builder)
        forget_requests(thread->maintenance);
    if (json_array_size(jobs) == 0 && thread == &thread->maintenance->sweeper) {
        forget_sweeps(thread->maintenance);
        thread->maintenance->has_incomplete_builds = false;
    }
    each_item (item, jobs) {
        const struct job *job =
            &(struct job){member_text(item, "kind"),  member_text(item, "index"),    member_text(item, "source"),
                          member_text(item, "table"), member_integer(item, "build"), member_integer(item, "version"),
                          member_flag(item, "is_due")};

        if (do_job(thread, job, error))
            continue;
        if (pg_is_lost(thread->pg))
            return false;
        if (is_worth_storing(job, error))
            store_build_error(thread->pg, job->build_id, STAGE_MAINTENANCE, error);
        failure = *error;
        error_record_attempt(&failure, "index %s", job->index);
    }
    if (failure.kind)
        thread->round_due = clock_ms() + retry_failed(&thread->job_retry, thread->maintenance->subject, &failure);
    else
        retry_succeeded(&thread->job_retry, thread->maintenance->subject);
    return jobs != NULL;
}

/* Some daemon renews the workers' lease for as long as any has a member in the store's consumer groups. */
static bool show_members(struct job_thread *thread, struct error *error)
{
    struct maintenance *maintenance = thread->maintenance;

    if (maintenance->members > 0)
        return pg_lease_hold(thread->pg, &maintenance->workers_lease, error);
    return pg_lease_release(thread->pg, &maintenance->workers_lease, error);
}

static bool poll_generation(struct job_thread *thread, struct error *error)
{
    struct maintenance *maintenance = thread->maintenance;
    int64_t generation = 0;

    if (!pg_number(thread->pg, &generation, error, "select outdex.store_generation($1) from " SCHEMA_VERSION_CHECK,
                   lineage_prefix_of(maintenance->config)) ||
        !show_members(thread, error))
        return false;
    if (atomic_exchange(&maintenance->generation, generation) != generation)
        maintenance_wake(maintenance);
    maintenance->is_refused = false;
    maintenance->reaches_store = true;
    return true;
}

static bool do_sweepers_work(struct job_thread *thread, struct error *error)
{
    struct maintenance *maintenance = thread->maintenance;

    if (!poll_generation(thread, error))
        return false;
    if (clock_ms() >= maintenance->purge_due) {
        maintenance->purge_due = clock_ms() + PURGE_MS;
        if (!pg_run(thread->pg, error,
                    "select outdex.purge_tombstones(), outdex.trim_notes(), outdex.purge_claims()") &&
            !pg_is_lock_conflict(error))
            return false;
    }
    if (maintenance->has_incomplete_builds && clock_ms() >= maintenance->advances_due) {
        maintenance->advances_due = clock_ms() + ADVANCES_MS;
        /* A build that is dropped meanwhile fails the foreign key. */
        if (!pg_run(thread->pg, error, "select outdex.note_advances()") && !pg_is_lock_conflict(error) &&
            !error_is(error, "23503"))
            return false;
    }
    return do_jobs(thread, error);
}

static bool connect_thread(struct job_thread *thread, struct error *error)
{
    /* `outdex wait` looks for this application name to tell that a daemon is running. */
    thread->pg = schema_open(ROLE_STORE, thread->maintenance->store, "maintenance", error);
    thread->is_woken = true;
    return thread->pg && lineage_check_prefix(thread->pg, ROLE_STORE, thread->maintenance->config, error);
}

/* Returns false if asked to stop. */
static bool await_work(struct job_thread *thread, int64_t due)
{
    eventfd_t wakeups = 0;

    if (task_await(thread->wakeup, POLLIN, due))
        thread->is_woken = eventfd_read(thread->wakeup, &wakeups) == 0;
    return !stop_requested();
}

static void run_thread(void *argument)
{
    struct job_thread *thread = argument;
    struct maintenance *maintenance = thread->maintenance;
    struct retry retry = {0};
    struct error error;
    bool is_sweeper = thread == &maintenance->sweeper;

    for (int64_t due = 0; await_work(thread, due);) {
        due = clock_ms() + POLL_MS;
        spares_close_idle(maintenance->spares);
        if (!is_sweeper && !maintenance->reaches_store) /* One thread is enough to report an outage. */
            continue;
        if ((thread->pg || connect_thread(thread, &error)) && thread->work(thread, &error)) {
            retry_succeeded(&retry, maintenance->subject);
            continue;
        }
        if (is_sweeper) {
            maintenance->reaches_store = false;
            maintenance->is_refused = error.kind == ERROR_USAGE;
        }
        pg_close(thread->pg);
        thread->pg = NULL;
        task_sleep(retry_failed(&retry, maintenance->subject, &error));
        due = 0;
    }
    pg_close(thread->pg);
}

struct maintenance *maintenance_start(const struct config *config, const struct endpoint *store,
                                      refill_requester *requester)
{
    struct maintenance *maintenance = allocate(1, sizeof *maintenance);

    *maintenance = (struct maintenance){
        .config = config,
        .store = store,
        .request_refill = requester,
        .subject = text_format("store %s", store->name),
        .spares = spares_create(store, (size_t)config->spare_connections),
        .sweeper = {.maintenance = maintenance, .work = do_sweepers_work, .wakeup = eventfd(0, EFD_CLOEXEC)},
        .builder = {.maintenance = maintenance, .work = do_jobs, .wakeup = eventfd(0, EFD_CLOEXEC)},
        .workers_lease = pg_lease_of(WORKERS_LEASE, 0, WORKERS_LEASE_SECONDS),
        .reaches_store = true};
    maintenance->sweeper.task = task_start(maintenance->subject, run_thread, &maintenance->sweeper);
    maintenance->builder.task = task_start(maintenance->subject, run_thread, &maintenance->builder);
    return maintenance;
}

void maintenance_stop(struct maintenance *maintenance)
{
    task_join(maintenance->sweeper.task);
    task_join(maintenance->builder.task);
    close(maintenance->sweeper.wakeup);
    close(maintenance->builder.wakeup);
    forget_requests(maintenance);
    free(maintenance->requests.items);
    forget_sweeps(maintenance);
    free(maintenance->sweeps.items);
    spares_destroy(maintenance->spares);
    free(maintenance->subject);
    free(maintenance);
}

const struct endpoint *maintenance_store(const struct maintenance *maintenance)
{
    return maintenance->store;
}

struct spares *maintenance_spares(const struct maintenance *maintenance)
{
    return maintenance->spares;
}

int64_t maintenance_generation(const struct maintenance *maintenance)
{
    return maintenance->generation;
}

bool maintenance_reaches_store(const struct maintenance *maintenance)
{
    return maintenance->reaches_store;
}

bool maintenance_is_refused(const struct maintenance *maintenance)
{
    return maintenance->is_refused;
}

int maintenance_count_members(struct maintenance *maintenance, int change)
{
    return atomic_fetch_add(&maintenance->members, change) + change;
}

void maintenance_wake(struct maintenance *maintenance)
{
    eventfd_write(maintenance->sweeper.wakeup, 1);
    eventfd_write(maintenance->builder.wakeup, 1);
}
