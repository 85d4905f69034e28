#include "outbox/publisher.h"

#include "common/metrics.h"

/* The moment up to which all of a table's changes are in this batch or an earlier one. It has no snapshot if there is
 * none. Rows that were spilled in this cycle come only in the next, so then the last cycle is the most that is sure. */
static struct moment covered_moment(const struct publisher *publisher, const struct table *table)
{
    struct moment covered = table->has_spilled ? publisher->previous : publisher->present;

    return table_is_readable(table) && !table->resync.replaces_changes && covered.time ? covered : (struct moment){0};
}

static struct mark mark_of(const struct publisher *publisher, const struct table *table, struct moment covered)
{
    return (struct mark){.sent = publisher->present.time,
                         .snapshot = covered.snapshot,
                         .time = covered.time,
                         .sweep = table->sweep,
                         .log = table->log,
                         .is_resyncing = table->resync.first_version != RESYNC_NONE,
                         .resync_done = table->resync.done,
                         .resync_total = table->resync.total,
                         .oldest_change = table->batch.oldest_change,
                         .identity = table->definition.identity,
                         .columns = table->layout.columns,
                         .pending = table->resync.pending,
                         .problem = table->is_paused && table->failure ? table->failure : table->layout.problem};
}

static void add_marks(struct publisher *publisher, enum marks marks)
{
    AUTO_FREE char *key = mark_key(publisher->source);

    each (table, *publisher->tables) {
        bool everywhere = marks >= MARKS_FOR_ALL || table->batch.needs_mark;

        if (!everywhere && !table->batch.records)
            continue;
        struct mark mark =
            mark_of(publisher, table, marks == MARKS_COVERING ? covered_moment(publisher, table) : (struct moment){0});
        AUTO_FREE char *value = mark_encode(&mark);
        batch_add(&publisher->batch, table->stream, RECORD_MARK, bytes_of(key), bytes_of(value))->everywhere =
            everywhere;
        if (everywhere)
            publisher->batch.purpose = BATCH_TO_RELY_ON;
    }
}

bool publisher_deliver(struct publisher *publisher, enum marks marks, struct error *error)
{
    struct batch *batch = &publisher->batch;

    batch->purpose = marks == MARKS_IN_PASSING ? BATCH_IN_PASSING : BATCH_OF_BACKLOG;
    add_marks(publisher, marks);
    if (batch->count == 0)
        return true;
    if (!pg_number(publisher->pg, &batch->first_version, error, "select outdex.reserve_versions($1, $2, $3)",
                   PG_INTEGER(publisher->epoch), PG_INTEGER(batch->count), PG_INTEGER(publisher->last_version)))
        return false;
    publisher->last_version = batch->first_version + (int64_t)batch->count - 1;
    if (!publisher->sink->deliver(publisher->sink, batch, error))
        return false;
    batch_truncate(batch, 0);
    each (table, *publisher->tables) {
        if (table->batch.records || marks == MARKS_FOR_ALL)
            metrics_add(METRIC_PUBLISHED, table->batch.records, publisher->source,
                        publisher->tables->streams[table->stream].table);
        table->batch.records = 0;
        table->batch.needs_mark = false;
    }
    return true;
}

void publisher_finish(struct publisher *publisher)
{
    batch_finish(&publisher->batch);
    free(publisher->previous.snapshot);
    free(publisher->present.snapshot);
}
