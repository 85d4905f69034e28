#include "outbox/capture/cleaner.h"

#include "common/clock.h"
#include "common/embedded.h"
#include "common/json.h"
#include "common/log.h"

#include <pthread.h>
#include <stdatomic.h>

enum {
    STALL_MS = 3000,
    DEFERRAL_MS = 10000,
    DELETED_AT_ONCE = 20000,
};

struct cleaner {
    const struct config *config;
    char *subject;

    /* These are shared with the relay's thread. */
    _Atomic int64_t progressed_at;
    pthread_mutex_t lock;
    struct finished_changes waiting; /* zero once it has been taken */

    struct lease *lease;
    struct pg *pg;
    int64_t epoch, deleted_at, count_due;
    struct finished_changes deleted;
};

/* The changes that one snapshot sees and an earlier one does not, between two cursors. Zero for `upto` is the end. */
struct range {
    const char *earlier, *later;
    struct outbox_cursor after, upto;
    const char *kept;
};

static void finished_changes_finish(struct finished_changes *finished)
{
    free(finished->complete);
    free(finished->partial);
    free(finished->kept);
    *finished = (struct finished_changes){0};
}

static bool delete_range(struct cleaner *cleaner, struct range range, struct error *error)
{
    for (;;) {
        AUTO_RESULT PGresult *last =
            pg_query(cleaner->pg, error, "select * from outdex.retire($1, $2, $3, $4, $5, $6, $7, $8, $9)",
                     PG_INTEGER(cleaner->epoch), range.earlier, range.later, PG_INTEGER(range.after.xid),
                     PG_INTEGER(range.after.seq), range.upto.xid ? PG_INTEGER(range.upto.xid) : NULL,
                     PG_INTEGER(range.upto.seq), range.kept, PG_INTEGER(DELETED_AT_ONCE));

        if (!last || !lease_hold(cleaner->lease, error))
            return false;
        if (PQntuples(last) == 0)
            return true;
        range.after = (struct outbox_cursor){pg_integer(last, 0, PQfnumber(last, "last_xid")),
                                             pg_integer(last, 0, PQfnumber(last, "last_seq"))};
    }
}

/* It starts where the last deletion ended, so that it never steps over the dead rows that those have left. */
static bool delete_changes(struct cleaner *cleaner, const struct finished_changes *finished, struct error *error)
{
    const struct finished_changes *before = &cleaner->deleted;
    bool is_same_pass = before->complete && before->pass == finished->pass;
    bool is_same_cycle = is_same_pass && text_equal(before->complete, finished->complete);
    struct range whole_cycles = {is_same_pass ? before->complete : NO_SNAPSHOT, finished->complete,
                                 .kept = finished->kept};
    struct range last_cycle = {finished->complete, finished->partial, .upto = finished->upto, .kept = finished->kept};

    if (is_same_cycle && text_equal(before->partial, finished->partial))
        last_cycle.after = before->upto;
    /* The version is stored first. A relay that finds these changes gone must also find what the next stage should
     * hold, or it could not tell that they have been lost there. */
    return pg_run(cleaner->pg, error,
                  "select pg_catalog.setval('outdex.acknowledged_version', $2) from outdex.check_lease($1)",
                  PG_INTEGER(cleaner->epoch), PG_INTEGER(finished->version)) &&
           (is_same_cycle || delete_range(cleaner, whole_cycles, error)) &&
           (!finished->partial || delete_range(cleaner, last_cycle, error));
}

static bool delete_waiting(struct cleaner *cleaner, struct error *error)
{
    pthread_mutex_lock(&cleaner->lock);
    /* While the relay works through a backlog, deleting is put off for a while, so that it catches up sooner. */
    bool can_wait = cleaner->waiting.partial && clock_ms() - cleaner->deleted_at < DEFERRAL_MS;
    struct finished_changes taken = can_wait ? (struct finished_changes){0} : cleaner->waiting;
    if (!can_wait)
        cleaner->waiting = (struct finished_changes){0};
    pthread_mutex_unlock(&cleaner->lock);

    bool is_ours = taken.complete && taken.epoch == cleaner->epoch;
    bool succeeded = !is_ours || delete_changes(cleaner, &taken, error);
    if (is_ours && succeeded) {
        finished_changes_finish(&cleaner->deleted);
        cleaner->deleted = taken;
        cleaner->deleted_at = clock_ms();
    } else {
        finished_changes_finish(&taken);
    }
    return succeeded;
}

/* The resyncs are asked for after the snapshot is taken, so they make up for every change that it sees. */
static bool enforce_max_outbox(struct cleaner *cleaner, struct error *error)
{
    int64_t began = clock_ms();
    struct pg_statement *count =
        PG_STATEMENT(embedded_text("sql/queries/outbox_excess.sql"), PG_INTEGER(cleaner->config->max_outbox));

    count->deadline_seconds = PG_BATCH_SECONDS;
    AUTO_RESULT PGresult *result = pg_execute(cleaner->pg, count, error);
    const char *snapshot = pg_value(result).data;

    cleaner->count_due = clock_ms() + greatest(1000, 20 * (clock_ms() - began));
    if (!snapshot)
        return result != NULL;
    const char *kept = pg_text(result, 0, PQfnumber(result, "kept"));
    log_warning(cleaner->subject,
                "the outbox has outgrown max_outbox; dropping its largest backlogs, to resync instead");
    return pg_run(cleaner->pg, error,
                  "select outdex.resync_from_scratch(id, false) from outdex.captures where hook <> all ($1)", kept) &&
           delete_range(cleaner, (struct range){NO_SNAPSHOT, snapshot, .kept = kept}, error);
}

bool cleaner_run(struct cleaner *cleaner, struct lease *lease, struct pg *pg, struct error *error)
{
    if (cleaner->epoch != lease_epoch(lease))
        cleaner->progressed_at = clock_ms();
    cleaner->epoch = lease_epoch(lease);
    cleaner->lease = lease;
    cleaner->pg = pg;
    if (!delete_waiting(cleaner, error))
        return false;

    /* Counting is slow, so it is done only while the relay gets nowhere. */
    bool is_stalled = lease_epoch(lease) == cleaner->epoch && clock_ms() - cleaner->progressed_at > STALL_MS;
    return !is_stalled || clock_ms() < cleaner->count_due || enforce_max_outbox(cleaner, error);
}

void cleaner_hand_over(struct cleaner *cleaner, struct finished_changes finished)
{
    if (text_equal(finished.kept, "{}"))
        cleaner->progressed_at = clock_ms();
    pthread_mutex_lock(&cleaner->lock);
    finished_changes_finish(&cleaner->waiting);
    cleaner->waiting = finished;
    pthread_mutex_unlock(&cleaner->lock);
}

struct cleaner *cleaner_create(const struct config *config, const char *source)
{
    struct cleaner *cleaner = allocate(1, sizeof *cleaner);

    *cleaner = (struct cleaner){.config = config, .subject = text_format("source %s", source)};
    pthread_mutex_init(&cleaner->lock, NULL);
    return cleaner;
}

void cleaner_destroy(struct cleaner *cleaner)
{
    finished_changes_finish(&cleaner->waiting);
    finished_changes_finish(&cleaner->deleted);
    pthread_mutex_destroy(&cleaner->lock);
    free(cleaner->subject);
    free(cleaner);
}
