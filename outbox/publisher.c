#include "outbox/publisher.h"

#include "common/clock.h"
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
                         .lineage = publisher->lineage.text,
                         .snapshot = covered.snapshot,
                         .time = covered.time,
                         .as_of = covered.as_of,
                         .sweep = table->sweep,
                         .log = table->log,
                         .is_resyncing = table->resync.first_version != RESYNC_NONE,
                         .resync_done = table->resync.done,
                         .resync_total = table->resync.total,
                         .oldest_change = table->batch.oldest_change,
                         .identity = table->definition.identity,
                         .columns = table->layout.columns,
                         .types = table->layout.types,
                         .pending = table->resync.pending,
                         .problem = table->is_paused && table->failure ? table->failure : table->layout.problem};
}

static void add_marks(struct publisher *publisher, enum marks marks)
{
    AUTO_FREE char *key = mark_key(publisher->source);

    each (table, *publisher->tables) {
        bool everywhere = marks >= MARKS_FOR_ALL || table->batch.needs_mark || table->batch.needs_first_mark;

        if (!everywhere && !table->batch.records)
            continue;
        struct mark mark =
            mark_of(publisher, table, marks == MARKS_COVERING ? covered_moment(publisher, table) : (struct moment){0});
        AUTO_FREE char *value = mark_encode(&mark);
        batch_add(&publisher->batch, table->stream, RECORD_MARK, bytes_of(key), bytes_of(value))->everywhere =
            everywhere;
        if (everywhere)
            publisher->batch.purpose = BATCH_DURABLE;
    }
}

/* Versions follow the source's clock, and so do tokens. If that clock is set back, versions go on at half the pace of
 * real time, so that they soon pass any token that was taken just before. */
static bool reserve_versions(struct publisher *publisher, size_t count, int64_t *first, struct error *error)
{
    int64_t now = clock_read_us(CLOCK_MONOTONIC),
            elapsed = publisher->reserved_at_us ? now - publisher->reserved_at_us : 0;

    if (!pg_number(publisher->pg, first, error, "select outdex.reserve_versions($1, $2, $3)",
                   PG_INTEGER(publisher->epoch), PG_INTEGER(count),
                   PG_INTEGER(greatest(publisher->last_version + elapsed / 2, publisher->version_floor))))
        return false;
    publisher->last_version = *first + (int64_t)count - 1;
    publisher->reserved_at_us = clock_read_us(CLOCK_MONOTONIC);
    return true;
}

bool publisher_tick(struct publisher *publisher, struct error *error)
{
    return reserve_versions(publisher, 1, &(int64_t){0}, error);
}

bool publisher_deliver(struct publisher *publisher, enum marks marks, struct error *error)
{
    struct batch *batch = &publisher->batch;

    batch->purpose = marks == MARKS_LIVE ? BATCH_LIVE : BATCH_BACKLOG;
    add_marks(publisher, marks);
    if (batch->count == 0)
        return true;
    if (!reserve_versions(publisher, batch->count, &batch->first_version, error) ||
        !publisher->sink->deliver(publisher->sink, batch, error))
        return false;
    batch_truncate(batch, 0);
    each (table, *publisher->tables) {
        if (table->batch.records || marks == MARKS_FOR_ALL)
            metrics_add(METRIC_PUBLISHED, table->batch.records, publisher->source,
                        publisher->tables->streams[table->stream].table);
        table->batch.records = 0;
        table->batch.needs_mark = table->batch.needs_first_mark = false;
    }
    return true;
}

void publisher_finish(struct publisher *publisher)
{
    batch_finish(&publisher->batch);
    free(publisher->previous.snapshot);
    free(publisher->present.snapshot);
}
