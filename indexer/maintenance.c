#include "indexer/maintenance.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/log.h"
#include "common/pg/schema.h"
#include "common/task.h"

#include <poll.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    GLANCE_MS = 250, /* at the generation */
    ROUND_MS = 2000, /* of the chores, unprompted */
    PURGE_MS = 5000,
    REQUEST_MS = 5000, /* between repeats of one request for a resync */
};

/* Building a B-tree or waiting for a source may take long, and sweeps hold up high-water marks, so each has a desk. */
struct desk {
    struct steward *steward;
    bool (*work)(struct desk *desk, struct error *error);
    struct task *task;
    struct pg *pg;
    int bell; /* an eventfd */
    bool is_nudged;
    int64_t round_due;
    struct retry chore_retry;
};

struct steward {
    const struct config *config;
    const struct endpoint *store;
    resync_requester *request_resync;
    char *subject;
    struct desk sweeper, builder;
    _Atomic int64_t generation;
    atomic_bool sees_store;
    int64_t purge_due; /* the sweeper's */
    json_t *requests;  /* the builder's: chore -> when it was last asked for */
};

void steward_note_trouble(struct pg *pg, int64_t copy, const char *stage, const struct error *cause)
{
    AUTO_FREE char *text =
        cause ? text_format("%s%s%s", cause->message, *cause->remedy ? ". " : "", cause->remedy) : NULL;
    struct error unrecorded;

    if (!pg_run(pg, &unrecorded, "select outdex.note_trouble($1, $2, $3)", PG_INTEGER(copy), stage, text))
        pg_rollback(pg);
}

static bool sweep(struct desk *desk, const json_t *chore, struct error *error)
{
    AUTO_FREE char *place = NULL;

    do {
        AUTO_RESULT PGresult *next =
            pg_query(desk->pg, error, "select outdex.sweep($1, $2, $3, $4)", PG_INTEGER(member_integer(chore, "copy")),
                     member_text(chore, "source"), PG_INTEGER(member_integer(chore, "version")), place);

        if (next)
            text_replace(&place, pg_text(next, 0, 0));
        else if (!place || !pg_gave_way(error)) /* a sweep that is under way keeps its place */
            return false;
    } while (place);
    eventfd_write(desk->steward->builder.bell, 1);
    return true;
}

static bool request_resync(struct desk *desk, const json_t *chore, struct error *error)
{
    struct steward *steward = desk->steward;
    AUTO_FREE char *request = json_text(chore);

    if (json_object_get(steward->requests, request) &&
        clock_ms() - member_integer(steward->requests, request) < REQUEST_MS)
        return true;
    json_object_set_new(steward->requests, request, json_integer(clock_ms()));
    return steward->request_resync(steward->config, member_text(chore, "source"), member_text(chore, "table"),
                                   member_integer(chore, "version"), error);
}

static bool finish(struct desk *desk, const json_t *chore, struct error *error)
{
    struct pg_statement *statement =
        PG_STATEMENT("select outdex.finish($1)", PG_INTEGER(member_integer(chore, "copy")));

    desk->round_due = least(desk->round_due, clock_ms() + GLANCE_MS);
    if (!member_flag(chore, "is_due"))
        return true;
    statement->deadline_seconds = PG_BULK_SECONDS;
    AUTO_RESULT PGresult *step = pg_execute(desk->pg, statement, error);
    if (step && pg_text(step, 0, 0)) {
        AUTO_FREE char *subject = text_format("index %s in %s", member_text(chore, "index"), desk->steward->subject);

        log_info(subject, "%s", pg_text(step, 0, 0));
        steward_nudge(desk->steward);
    }
    return step != NULL;
}

static const struct {
    const char *kind;
    bool is_sweepers;
    bool (*run)(struct desk *desk, const json_t *chore, struct error *error);
} chore_kinds[] = {{"sweep", true, sweep}, {"resync", false, request_resync}, {"finish", false, finish}};

static bool do_chore(struct desk *desk, const json_t *chore, struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(chore_kinds); i++)
        if (text_equal(chore_kinds[i].kind, member_text(chore, "kind")) &&
            chore_kinds[i].is_sweepers == (desk == &desk->steward->sweeper))
            return chore_kinds[i].run(desk, chore, error);
    return true;
}

/* One chore's failure does not keep the others waiting. */
static bool do_chores(struct desk *desk, struct error *error)
{
    struct error failure = {0};

    if (!retry_is_due(&desk->chore_retry) || (!desk->is_nudged && clock_ms() < desk->round_due))
        return true;
    desk->is_nudged = false;
    AUTO_JSON json_t *chores = pg_json(desk->pg, error, "select outdex.chores()");
    desk->round_due = clock_ms() + ROUND_MS;
    if (json_array_size(chores) == 0 && desk == &desk->steward->builder)
        json_object_clear(desk->steward->requests);
    each_item (chore, chores) {
        if (do_chore(desk, chore, error))
            continue;
        if (pg_is_lost(desk->pg))
            return false;
        if (!error->transient)
            steward_note_trouble(desk->pg, member_integer(chore, "copy"), "steward", error);
        failure = *error;
        error_record_attempt(&failure, "index %s", member_text(chore, "index"));
    }
    if (failure.kind)
        desk->round_due = clock_ms() + retry_failed(&desk->chore_retry, desk->steward->subject, &failure);
    else
        retry_succeeded(&desk->chore_retry, desk->steward->subject);
    return chores != NULL;
}

static bool glance(struct desk *desk, struct error *error)
{
    struct steward *steward = desk->steward;
    AUTO_RESULT PGresult *row =
        pg_query(desk->pg, error, "select generation from outdex.installation where part = 'store'");

    if (!row)
        return false;
    int64_t generation = PQntuples(row) ? pg_integer(row, 0, 0) : -1;
    if (atomic_exchange(&steward->generation, generation) != generation)
        steward_nudge(steward);
    steward->sees_store = true;
    return true;
}

static bool tend(struct desk *desk, struct error *error)
{
    struct steward *steward = desk->steward;

    if (!glance(desk, error))
        return false;
    if (clock_ms() >= steward->purge_due) {
        steward->purge_due = clock_ms() + PURGE_MS;
        if (!pg_run(desk->pg, error, "select outdex.purge_tombstones()") && !pg_gave_way(error))
            return false;
    }
    return do_chores(desk, error);
}

static bool take_seat(struct desk *desk, struct error *error)
{
    desk->pg = schema_open(ROLE_STORE, desk->steward->store, "steward", error);
    desk->is_nudged = true;
    return desk->pg != NULL;
}

/* Returns false if asked to stop. */
static bool await_work(struct desk *desk, int64_t due)
{
    eventfd_t rings = 0;

    if (task_await(desk->bell, POLLIN, due))
        desk->is_nudged = eventfd_read(desk->bell, &rings) == 0;
    return !stop_requested();
}

static void run_desk(void *argument)
{
    struct desk *desk = argument;
    struct steward *steward = desk->steward;
    struct retry retry = {0};
    struct error error;
    bool is_sweeper = desk == &steward->sweeper;

    for (int64_t due = 0; await_work(desk, due);) {
        due = clock_ms() + GLANCE_MS;
        if (!is_sweeper && !steward->sees_store) /* one of the two is enough to report an outage */
            continue;
        if ((desk->pg || take_seat(desk, &error)) && desk->work(desk, &error)) {
            retry_succeeded(&retry, steward->subject);
            continue;
        }
        if (is_sweeper)
            steward->sees_store = false;
        pg_close(desk->pg);
        desk->pg = NULL;
        task_sleep(retry_failed(&retry, steward->subject, &error));
        due = 0;
    }
    pg_close(desk->pg);
}

struct steward *steward_start(const struct config *config, const struct endpoint *store, resync_requester *requester)
{
    struct steward *steward = allocate(1, sizeof *steward);

    *steward = (struct steward){.config = config,
                                .store = store,
                                .request_resync = requester,
                                .subject = text_format("store %s", store->name),
                                .sweeper = {.steward = steward, .work = tend, .bell = eventfd(0, EFD_CLOEXEC)},
                                .builder = {.steward = steward, .work = do_chores, .bell = eventfd(0, EFD_CLOEXEC)},
                                .sees_store = true,
                                .requests = json_object()};
    steward->sweeper.task = task_start(steward->subject, run_desk, &steward->sweeper);
    steward->builder.task = task_start(steward->subject, run_desk, &steward->builder);
    return steward;
}

void steward_stop(struct steward *steward)
{
    task_join(steward->sweeper.task);
    task_join(steward->builder.task);
    close(steward->sweeper.bell);
    close(steward->builder.bell);
    json_decref(steward->requests);
    free(steward->subject);
    free(steward);
}

const struct endpoint *steward_store(const struct steward *steward)
{
    return steward->store;
}

int64_t steward_generation(const struct steward *steward)
{
    return steward->generation;
}

bool steward_sees_store(const struct steward *steward)
{
    return steward->sees_store;
}

void steward_nudge(struct steward *steward)
{
    eventfd_write(steward->sweeper.bell, 1);
    eventfd_write(steward->builder.bell, 1);
}
