#include "export/exporter.h"

#include "common/audit_pace.h"
#include "common/clock.h"
#include "common/explanation.h"
#include "common/log.h"
#include "common/metrics.h"
#include "common/pg/constants.h"
#include "common/pg/lineage.h"
#include "common/retry.h"
#include "common/task.h"
#include "export/intake.h"
#include "export/kinds.h"
#include "export/ownership.h"
#include "export/scanner.h"
#include "export/sender.h"

#include <stdatomic.h>

enum {
    LONGEST_IDLE_PAUSE_MS = 200,
    STANDBY_MS = 500,
    FIRST_BACKOFF_MS = 200,
    LONGEST_BACKOFF_MS = 15000,
    FAILURES_THAT_PERSIST = 3,
    COUNT_MS = 500,
    PASS_SLICE_MS = 200,
    PAUSE_FACTOR = 9, /* so that counting takes at most a tenth of the time */
};

struct exporter {
    const struct config *config;
    char *home, *index, *table, *owner, *subject;
    struct target_settings settings;
    struct target *target; /* NULL if the file's address is malformed; see `address_fault` */
    struct error address_fault;
    struct task *task;
    atomic_bool has_ended;

    struct databases databases;
    struct held_export held;
    struct sender sender;
    struct retry store_retry, service_retry;
    int64_t service_due, audit_due, count_due; /* on clock_ms */
};

static bool renew_lease(void *context)
{
    const struct held_export *held = &((struct exporter *)context)->held;
    struct error met_again_soon;

    return pg_lease_renew(held->pg, &held->lease, &met_again_soon) || pg_is_lock_conflict(&met_again_soon);
}

/* A copy of a store must not write to the original's export. */
static bool connect_home(struct exporter *exporter, struct error *error)
{
    struct pg *pg = databases_store(&exporter->databases, exporter->home, error);
    struct lineage lineage;

    if (!pg || !lineage_check_prefix(pg, ROLE_STORE, exporter->config, error) ||
        !lineage_read(pg, ROLE_STORE, &lineage, error) || !pg_run(pg, error, "select outdex.check_whole()"))
        return false;
    if (lineage.has_seen_other)
        return error_set(error, ERROR_USAGE, "store %s is taken for a copy", exporter->home);
    pg_set_deadline(pg, PG_BULK_SECONDS);
    exporter->held.pg = pg;
    exporter->held.lease.renewal_at = 0; /* The lease must learn of the new connection. */
    return true;
}

/* Stores the error for `status`. A NULL cause clears it. A failure here is ignored, since the next statement meets it
 * too. */
static void store_error(const struct exporter *exporter, const struct error *cause)
{
    const struct held_export *held = &exporter->held;
    AUTO_FREE char *text = cause ? explanation_of(cause) : NULL;

    if (held->pg && !stop_requested())
        (void)!pg_run(held->pg, &(struct error){0}, "select outdex.note_export_error($1, $2, $3)", PG_INTEGER(held->id),
                      PG_INTEGER(held->lease.epoch), text);
}

/* The pause doubles while no write gets through. A random part keeps exporters from coming back all at once. */
static void back_off(struct exporter *exporter, bool has_progressed, const struct error *error)
{
    struct retry *retry = &exporter->service_retry;

    if (has_progressed)
        retry->failures = 0;
    int64_t pause = least((int64_t)FIRST_BACKOFF_MS << least(retry->failures, 10), LONGEST_BACKOFF_MS);
    exporter->service_due = clock_ms() + greatest(pause - clock_wall_us() % (pause / 2),
                                                  exporter->target ? exporter->target->retry_after_ms : 0);
    retry_failed(retry, exporter->subject, error);
    if (retry->failures >= FAILURES_THAT_PERSIST || error->kind == ERROR_USAGE)
        store_error(exporter, error);
}

static void pause_audit(struct exporter *exporter, int64_t began)
{
    exporter->audit_due = clock_ms() + audit_pause_ms(exporter->config, clock_ms() - began);
}

static bool scan_page(struct exporter *exporter, struct error *error)
{
    bool is_audit = text_equal(exporter->held.state.scan_kind, "audit");
    int64_t began = clock_ms(), drifted = 0;

    if (!scanner_step(&exporter->held, exporter->target, exporter->settings, &drifted, error))
        return false;
    pause_audit(exporter, began);
    if (is_audit && drifted) {
        log_warning(exporter->subject, "the audit found drift in %" PRId64 " entities, and mends them", drifted);
        metrics_add(METRIC_AUDIT_DRIFT, drifted, exporter->index, NULL);
    }
    return true;
}

/* The file has another address than the entities were written to. If it leads to the same table, that table has our
 * entities, and we go on. If it leads elsewhere, going on would leave the old table with rows that nobody deletes any
 * more. */
static bool follow_address(struct exporter *exporter, struct error *error)
{
    const struct held_export *held = &exporter->held;
    struct first_entities found;

    if (!ownership_look(exporter->target, &found, error))
        return false;
    if (found.has_ours)
        return pg_run(held->pg, error, "select outdex.move_export($1, $2, $3)", PG_INTEGER(held->id),
                      PG_INTEGER(held->lease.epoch), exporter->target->address);
    error_record(error, ERROR_USAGE, "its entities are in %s, and the file now leads to another table",
                 held->state.former_address);
    return error_remedy(error, "Run `outdex apply`, which says how to empty the old table or to give it up");
}

/* Sends and scans. A failure of the service only leads to a pause, so this fails only if the store does. */
static bool use_service(struct exporter *exporter, bool *has_worked, struct error *error)
{
    const struct held_export *held = &exporter->held;
    const struct export_state *state = &held->state;
    bool sends = state->is_open && state->has_due;
    bool scans = state->scan_kind && (!text_equal(state->scan_kind, "audit") || clock_ms() >= exporter->audit_due);
    size_t settled = 0;

    if (!exporter->target && clock_ms() >= exporter->service_due)
        back_off(exporter, false, &exporter->address_fault);
    if (!exporter->target || clock_ms() < exporter->service_due || !(sends || scans || state->former_address))
        return true;
    exporter->target->lacks_table = exporter->target->is_anothers = false;
    exporter->target->retry_after_ms = 0;
    bool succeeded = (!state->former_address || follow_address(exporter, error)) &&
                     (!sends || sender_send(&exporter->sender, held, exporter->target, exporter->settings,
                                            exporter->service_retry.failures > 0, &settled, error)) &&
                     (!scans || scan_page(exporter, error));
    metrics_add(METRIC_EXPORTED, (int64_t)settled, exporter->index, exporter->settings.export->name);
    *has_worked |= succeeded;
    if (succeeded) {
        retry_succeeded(&exporter->service_retry, exporter->subject);
        return true;
    }
    if (*error->sqlstate || error->transient || pg_is_lost(held->pg))
        return false;
    back_off(exporter, settled > 0, error);
    bool must_reopen =
        !state->former_address && (exporter->target->lacks_table || (exporter->target->is_anothers && state->is_open));
    return !must_reopen || pg_run(held->pg, error, "select outdex.begin_scan($1, $2, 'open')", PG_INTEGER(held->id),
                                  PG_INTEGER(held->lease.epoch));
}

static bool count_entities(struct exporter *exporter, struct error *error)
{
    const struct held_export *held = &exporter->held;
    int64_t began = clock_ms();

    if (!(held->state.needs_count || held->state.has_due) || (began < exporter->count_due && held->state.has_due))
        return true;
    bool succeeded = pg_run(held->pg, error, "select outdex.count_entities($1, $2)", PG_INTEGER(held->id),
                            PG_INTEGER(held->lease.epoch));
    exporter->count_due = clock_ms() + greatest(COUNT_MS, PAUSE_FACTOR * (clock_ms() - began));
    return succeeded;
}

static bool tend(struct exporter *exporter, struct error *error)
{
    return held_export_tend(&exporter->held, exporter->target ? exporter->target->address : NULL,
                            exporter->config->audit_ms, error);
}

static bool advance_pass(struct exporter *exporter, struct error *failure, struct error *error)
{
    const struct export_state *state = &exporter->held.state;
    int64_t began = clock_ms();

    while (state->pass_store && !failure->kind && clock_ms() < began + PASS_SLICE_MS)
        if (intake_pass(&exporter->held, &exporter->databases, exporter->index, failure) && !tend(exporter, error))
            return false;
    pause_audit(exporter, began);
    return true;
}

/* Reads each store's notes, and goes on with a pass. One store's error does not hold up the other stores' changes: it
 * is left in `failure`. */
static bool take_changes(struct exporter *exporter, bool *has_worked, struct error *failure, struct error *error)
{
    const struct held_export *held = &exporter->held;
    const struct export_state *state = &held->state;
    bool has_more = false;

    each_name (store, state->stores)
        if (!intake_notes(held, &exporter->databases, store, exporter->index, has_worked, &has_more, error))
            *failure = *error;
    if (state->has_pass && !state->pass_store && !has_more && !failure->kind) {
        *has_worked = true;
        if (!pg_run(held->pg, error, "select outdex.end_pass($1, $2)", PG_INTEGER(held->id),
                    PG_INTEGER(held->lease.epoch)))
            return false;
    }
    if (*has_worked && !tend(exporter, error))
        return false;
    if (!state->pass_store || (state->is_audits_pass && clock_ms() < exporter->audit_due))
        return true;
    *has_worked = true;
    return advance_pass(exporter, failure, error);
}

static bool work(struct exporter *exporter, bool *has_worked, struct error *error)
{
    const struct held_export *held = &exporter->held;
    struct error failure = {0};

    if ((!held->pg && !connect_home(exporter, error)) || !tend(exporter, error) ||
        !take_changes(exporter, has_worked, &failure, error))
        return false;
    if (held->state.may_work && (!count_entities(exporter, error) || !use_service(exporter, has_worked, error)))
        return false;
    if (held->state.has_error && !failure.kind && !exporter->service_retry.failures)
        store_error(exporter, NULL);
    *error = failure;
    return !failure.kind;
}

static void run(void *argument)
{
    struct exporter *exporter = argument;
    int64_t busy_at = clock_ms();

    for (int64_t pause = 0; !exporter->held.is_dropped && task_sleep(pause);) {
        struct error error;
        bool has_worked = false;

        if (work(exporter, &has_worked, &error)) {
            retry_succeeded(&exporter->store_retry, exporter->subject);
            busy_at = has_worked ? clock_ms() : busy_at;
            pause = !exporter->held.state.may_work ? STANDBY_MS
                    : has_worked                   ? 0
                                                   : least(5 + (clock_ms() - busy_at) / 16, LONGEST_IDLE_PAUSE_MS);
            continue;
        }
        pause = retry_failed(&exporter->store_retry, exporter->subject, &error);
        if (error.transient)
            continue;
        /* The store's message may quote a row, and what is stored here is served over HTTP. */
        error_record(&error, ERROR_SERVER, "a store of the index fails");
        error_record_remedy(&error, "The log of `outdex run` gives the cause");
        if (exporter->store_retry.failures >= FAILURES_THAT_PERSIST)
            store_error(exporter, &error);
        databases_finish(&exporter->databases);
        exporter->databases = databases_of(exporter->config, "exporter");
        exporter->held.pg = NULL;
    }
    databases_finish(&exporter->databases);
    exporter->has_ended = true;
}

struct exporter *exporter_start(const struct config *config, struct export_job job)
{
    struct exporter *exporter = allocate(1, sizeof *exporter);

    *exporter = (struct exporter){config,
                                  text_copy(job.home),
                                  text_copy(job.index),
                                  text_copy(job.table),
                                  text_copy(job.owner),
                                  text_format("export of %s to %s", job.index, job.export->name),
                                  .held = {.id = job.id, .lease = pg_lease_of(EXPORT_LEASE, job.id, LEASE_SECONDS)}};
    exporter->settings = (struct target_settings){job.export, exporter->table, exporter->owner, renew_lease, exporter};
    exporter->target = target_open(exporter->settings, &exporter->address_fault);
    metrics_add(METRIC_EXPORTED, 0, job.index, job.export->name);
    exporter->databases = databases_of(config, "exporter");
    exporter->task = task_start(exporter->subject, run, exporter);
    return exporter;
}

bool exporter_has_ended(const struct exporter *exporter)
{
    return exporter->has_ended;
}

bool exporter_is_for(const struct exporter *exporter, struct export_job job)
{
    return exporter->held.id == job.id && text_equal(exporter->home, job.home) &&
           text_equal(exporter->index, job.index);
}

void exporter_stop(struct exporter *exporter)
{
    task_join(exporter->task);
    if (exporter->target)
        exporter->target->destroy(exporter->target);
    held_export_finish(&exporter->held);
    sender_finish(&exporter->sender);
    free(exporter->home);
    free(exporter->index);
    free(exporter->table);
    free(exporter->owner);
    free(exporter->subject);
    free(exporter);
}
