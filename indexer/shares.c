#include "indexer/shares.h"

#include "common/clock.h"
#include "common/pg/schema.h"
#include "common/task.h"

enum {
    /* A smaller share would cost the store more for each row than the second connection gains. */
    FEWEST_CHANGES = 512,
};

/* Some of one build's changes. */
struct portion {
    struct target *target;
    struct change *changes;
    size_t count;
    struct write_counts counts;
};

struct share {
    struct spares *spares; /* NULL for the share of the indexer's own connection */
    struct spare connection;
    pthread_mutex_t *commit_lock;
    struct task *task;
    LIST_OF(struct portion) portions;
    bool is_committed, has_timed_out;
};

static bool may_go_ahead(const struct change *change)
{
    return !change->failure.message && !change->has_other_records;
}

static bool has_gone_ahead(const struct change *change)
{
    return change->has_gone_ahead;
}

/* Cuts the changes of all builds, taken in a row, into equal shares. So each of many small builds is mostly written,
 * and its statement planned, on one connection only. */
static void divide(struct targets targets, size_t total, struct share *shares, size_t share_count)
{
    size_t size = (total + share_count - 1) / share_count, given = 0;

    each (target, targets) {
        size_t count =
            changes_put_first(target->admission.changes.items, target->admission.changes.count, may_go_ahead);

        for (size_t first = 0; first < count;) {
            size_t taken = (size_t)least((int64_t)(count - first), (int64_t)(size - given % size));

            list_add(shares[given / size].portions,
                     (struct portion){target, target->admission.changes.items + first, .count = taken});
            first += taken;
            given += taken;
        }
    }
}

/* The serials in memory follow those in the store only if the commit is known to have succeeded. If it succeeded
 * unseen, the batch's own transaction fails, and the builds are loaded again. */
static bool commit(struct share *share, struct error *error)
{
    struct pg *pg = share->connection.pg;
    AUTO_JSON json_t *lanes = json_array();

    pthread_mutex_lock(share->commit_lock);
    each (portion, share->portions)
        lanes_encode_serials(portion->target->build.lanes, portion->target->build.id, lanes);
    AUTO_FREE char *text = json_text(lanes);
    bool is_committed =
        pg_run(pg, error, "select outdex.hold_lanes($1) from " SCHEMA_VERSION_CHECK, text) && pg_commit(pg, error);

    each (portion, share->portions)
        if (is_committed)
            lanes_advance(portion->target->build.lanes, false);
    pthread_mutex_unlock(share->commit_lock);
    return is_committed;
}

static void write_share(void *argument)
{
    struct share *share = argument;
    struct error error;

    if (share->spares && !spare_connect(share->spares, &share->connection))
        return;
    struct pg *pg = share->connection.pg;
    bool succeeded = pg_begin(pg, &error);

    each (portion, share->portions)
        succeeded = succeeded && write_changes(&portion->target->build, pg, portion->changes, portion->count, false,
                                               &portion->counts, &error);
    share->has_timed_out = !succeeded && error.timed_out;
    share->is_committed = succeeded && commit(share, &error);
    if (!share->is_committed)
        pg_rollback(pg);
}

static void finish_share(struct share *share)
{
    task_join(share->task);
    if (share->spares)
        spares_give_back(share->spares, share->connection);
    each (portion, share->portions) {
        for (size_t i = 0; i < portion->count; i++)
            portion->changes[i].has_gone_ahead = share->is_committed;
        if (share->is_committed) {
            portion->target->counts_ahead.applied += portion->counts.applied;
            portion->target->counts_ahead.superseded += portion->counts.superseded;
        }
    }
    free(share->portions.items);
}

bool shares_write_ahead(struct targets targets, struct pg *pg, struct spares *spares)
{
    pthread_mutex_t commit_lock = PTHREAD_MUTEX_INITIALIZER;
    LIST_OF(struct share) shares = {0};
    struct spare spare;
    size_t total = 0;
    bool has_timed_out = false;

    each (target, targets)
        each (change, target->admission.changes)
            total += may_go_ahead(change);
    while (shares.count + 1 < total / FEWEST_CHANGES && spares_take(spares, &spare))
        list_add(shares, (struct share){spares, spare, .commit_lock = &commit_lock});
    if (shares.count == 0)
        return true;
    list_add(shares, (struct share){.connection = {.pg = pg}, .commit_lock = &commit_lock});
    divide(targets, total, shares.items, shares.count);

    each (share, shares)
        if (share->spares)
            share->task = task_start("a share of a batch", write_share, share);
        else
            write_share(share);
    each (share, shares) {
        finish_share(share);
        has_timed_out |= share->has_timed_out;
    }
    free(shares.items);
    each (target, targets)
        target->written =
            changes_put_first(target->admission.changes.items, target->admission.changes.count, has_gone_ahead);
    return !has_timed_out;
}
