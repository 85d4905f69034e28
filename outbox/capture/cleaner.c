#include "outbox/capture/cleaner.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/log.h"
#include "common/metrics.h"
#include "common/pg/schema.h"
#include "common/task.h"

#include <pthread.h>
#include <stdatomic.h>

enum {
    TICK_MS = 250,
    RENEWAL_MS = 2000,
    TURN_MS = 1500, /* left to the others after resigning */
    STALL_MS = 3000,
    DEFERRAL_MS = 10000,
    PAGE_CHANGES = 20000,
};

struct keeper {
    const struct config *config;
    const struct endpoint *source;
    char *subject;
    struct task *task;

    /* Shared with the relay */
    _Atomic int64_t epoch, flowing_at;
    atomic_bool resigning;
    pthread_mutex_t lock;
    struct acknowledgement latest; /* with no `complete` once it has been taken */

    struct pg *pg;
    int64_t renewed_at, retired_at, count_due;
    struct acknowledgement retired;
};

static void acknowledgement_finish(struct acknowledgement *acknowledgement)
{
    free(acknowledgement->complete);
    free(acknowledgement->present);
    free(acknowledgement->kept);
    *acknowledgement = (struct acknowledgement){0};
}

static void set_epoch(struct keeper *keeper, int64_t epoch)
{
    keeper->epoch = epoch;
    keeper->renewed_at = clock_ms();
    metrics_set(METRIC_LEADER, epoch != 0, keeper->source->name, NULL);
}

static bool hold_lease(struct keeper *keeper, struct error *error)
{
    if (keeper->epoch && clock_ms() - keeper->renewed_at < RENEWAL_MS)
        return true;

    AUTO_JSON json_t *answer =
        keeper->epoch
            ? pg_json(keeper->pg, error, "select pg_catalog.to_json(outdex.renew_lease($1))", PG_INTEGER(keeper->epoch))
            : pg_json(keeper->pg, error, "select outdex.take_lease(case when $1 then pg_catalog.pg_backend_pid() end)",
                      PG_BOOLEAN(!pg_is_pooled(keeper->pg)));
    if (!answer)
        return false;
    if (json_is_integer(answer))
        keeper->flowing_at = clock_ms();
    set_epoch(keeper, json_is_true(answer) ? keeper->epoch : json_integer_value(answer));
    return true;
}

static bool give_up_lease(struct keeper *keeper, struct error *error)
{
    int64_t epoch = keeper->epoch;

    set_epoch(keeper, 0);
    if (!pg_run(keeper->pg, error, "select outdex.release_lease($1)", PG_INTEGER(epoch)))
        return false;
    task_sleep(TURN_MS);
    return true;
}

/* Deletes what `range->present` sees and `range->complete` does not, after `from` and up to `range->upto`. */
static bool retire_range(struct keeper *keeper, const struct acknowledgement *range, struct cursor from,
                         struct error *error)
{
    for (;;) {
        AUTO_RESULT PGresult *last =
            pg_query(keeper->pg, error, "select * from outdex.retire($1, $2, $3, $4, $5, $6, $7, $8, $9)",
                     PG_INTEGER(range->epoch), range->complete, range->present, PG_INTEGER(from.xid),
                     PG_INTEGER(from.seq), range->upto.xid ? PG_INTEGER(range->upto.xid) : NULL,
                     PG_INTEGER(range->upto.seq), range->kept, PG_INTEGER(PAGE_CHANGES));

        if (!last || !hold_lease(keeper, error))
            return false;
        if (PQntuples(last) == 0)
            return true;
        from = (struct cursor){pg_integer(last, 0, 0), pg_integer(last, 0, 1)};
    }
}

static bool retire(struct keeper *keeper, const struct acknowledgement *held, struct error *error)
{
    static char nothing[] = NO_SNAPSHOT;
    const struct acknowledgement *before = &keeper->retired;
    bool same_round = before->complete && before->round == held->round;
    bool same_cycle = same_round && text_equal(before->complete, held->complete);
    struct acknowledgement whole_cycles = {.epoch = held->epoch,
                                           .complete = same_round ? before->complete : nothing,
                                           .present = held->complete,
                                           .kept = held->kept};

    /* The version comes first: whoever finds these changes gone must also find what the next stage should hold. */
    if (!pg_run(keeper->pg, error,
                "select pg_catalog.setval('outdex.acknowledged_version', $2) from outdex.check_lease($1)",
                PG_INTEGER(held->epoch), PG_INTEGER(held->version)))
        return false;
    if (!same_cycle && !retire_range(keeper, &whole_cycles, (struct cursor){0}, error))
        return false;
    return !held->present ||
           retire_range(keeper, held,
                        same_cycle && text_equal(before->present, held->present) ? before->upto : (struct cursor){0},
                        error);
}

static bool retire_latest(struct keeper *keeper, struct error *error)
{
    pthread_mutex_lock(&keeper->lock);
    /* Catching up comes before cleaning up, for a while. */
    bool can_wait = keeper->latest.present && clock_ms() - keeper->retired_at < DEFERRAL_MS;
    struct acknowledgement held = can_wait ? (struct acknowledgement){0} : keeper->latest;
    if (!can_wait)
        keeper->latest = (struct acknowledgement){0};
    pthread_mutex_unlock(&keeper->lock);

    bool is_ours = held.complete && held.epoch == keeper->epoch;
    bool succeeded = !is_ours || retire(keeper, &held, error);
    if (is_ours && succeeded) {
        acknowledgement_finish(&keeper->retired);
        keeper->retired = held;
        keeper->retired_at = clock_ms();
    } else {
        acknowledgement_finish(&held);
    }
    return succeeded;
}

/* The resyncs are asked for after the snapshot is taken, so they stand in for all that it sees. */
static bool shed_backlog(struct keeper *keeper, struct error *error)
{
    static char nothing[] = NO_SNAPSHOT, no_blocks[] = "{}";
    int64_t began = clock_ms();
    struct pg_statement *count = PG_STATEMENT("select pg_current_snapshot() where outdex.pending($1::bigint + 1) > $1",
                                              PG_INTEGER(keeper->config->max_outbox));

    count->deadline_seconds = PG_BATCH_SECONDS;
    AUTO_RESULT PGresult *backlog = pg_execute(keeper->pg, count, error);

    keeper->count_due = clock_ms() + greatest(1000, 20 * (clock_ms() - began));
    if (!backlog || PQntuples(backlog) == 0)
        return backlog != NULL;
    log_warning(keeper->subject, "the outbox has outgrown max_outbox; dropping its changes, to resync instead");

    struct acknowledgement all = {
        .epoch = keeper->epoch, .complete = nothing, .present = PQgetvalue(backlog, 0, 0), .kept = no_blocks};
    return pg_run(keeper->pg, error, "select outdex.resync_from_scratch(id, false) from outdex.tables") &&
           retire_range(keeper, &all, (struct cursor){0}, error);
}

static bool tick(struct keeper *keeper, struct error *error)
{
    if (!keeper->pg) {
        keeper->pg = schema_open(ROLE_SOURCE, keeper->source, "keeper", error);
        if (!keeper->pg || !pg_reuse_plans(keeper->pg, error))
            return false;
    }
    if (atomic_exchange(&keeper->resigning, false) && !give_up_lease(keeper, error))
        return false;
    if (!hold_lease(keeper, error) || !retire_latest(keeper, error))
        return false;

    bool is_stalled = keeper->epoch && clock_ms() - keeper->flowing_at > STALL_MS;
    return !is_stalled || clock_ms() < keeper->count_due || shed_backlog(keeper, error);
}

static void keep(void *argument)
{
    struct keeper *keeper = argument;
    struct retry retry = {0};
    struct error error;
    int64_t pause = 0;

    while (task_sleep(pause)) {
        if (tick(keeper, &error)) {
            retry_succeeded(&retry, keeper->subject);
            pause = TICK_MS;
            continue;
        }
        pause = retry_failed(&retry, keeper->subject, &error);
        set_epoch(keeper, 0);
        pg_close(keeper->pg); /* which frees the lease */
        keeper->pg = NULL;
    }
}

struct keeper *keeper_start(const struct config *config, const struct endpoint *source)
{
    struct keeper *keeper = allocate(1, sizeof *keeper);

    keeper->config = config;
    keeper->source = source;
    keeper->subject = text_format("source %s", source->name);
    pthread_mutex_init(&keeper->lock, NULL);
    set_epoch(keeper, 0);
    keeper->task = task_start(keeper->subject, keep, keeper);
    return keeper;
}

void keeper_stop(struct keeper *keeper)
{
    task_join(keeper->task);
    pg_close(keeper->pg);
    acknowledgement_finish(&keeper->latest);
    acknowledgement_finish(&keeper->retired);
    pthread_mutex_destroy(&keeper->lock);
    free(keeper->subject);
    free(keeper);
}

int64_t keeper_epoch(const struct keeper *keeper)
{
    return keeper->epoch;
}

void keeper_acknowledge(struct keeper *keeper, const struct acknowledgement *acknowledgement)
{
    pthread_mutex_lock(&keeper->lock);
    acknowledgement_finish(&keeper->latest);
    keeper->latest = *acknowledgement;
    keeper->latest.complete = text_copy(acknowledgement->complete);
    keeper->latest.present = text_copy(acknowledgement->present);
    keeper->latest.kept = text_copy(acknowledgement->kept);
    pthread_mutex_unlock(&keeper->lock);
    if (text_equal(acknowledgement->kept, "{}"))
        keeper->flowing_at = clock_ms();
}

void keeper_resign(struct keeper *keeper)
{
    keeper->resigning = true;
}
