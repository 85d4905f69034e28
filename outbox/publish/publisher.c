#include "outbox/publish/publisher.h"

#include "common/clock.h"
#include "common/metrics.h"
#include "outbox/timing.h"

enum {
    /* So few tables cost less with marks of their own than with heartbeats. */
    MOST_WITHOUT_HEARTBEATS = 4
};

/* What the table's mark may cover. While a tenant is due, it is not known yet which refills that tenant needs. */
static struct moment covered_moment(const struct publisher *publisher, struct table *table)
{
    if (!table_is_readable(table) || table->has_due_tenants)
        return (struct moment){0};
    return coverage_claim(&table->coverage, table_is_lagging(table) ? table->lag.reached : publisher->present,
                          table->refills.waiting);
}

static struct mark mark_of(const struct publisher *publisher, const struct table *table, struct moment covered)
{
    const struct refill *full_refill = &table->refills.next[REFILL_TABLE];

    return (struct mark){.sent = publisher->present.time,
                         .lineage = publisher->lineage.text,
                         .lineage_since = publisher->lineage_since,
                         .origin = publisher->lineage.origin,
                         .snapshot = covered.snapshot,
                         .time = covered.time,
                         .as_of = covered.as_of,
                         .sweep = table->refills.sweep,
                         .log = table->log,
                         .is_refilling = full_refill->number != 0,
                         .resync_done = full_refill->rows_done,
                         .resync_total = full_refill->rows_total,
                         .oldest_change = table->batch.oldest_change,
                         .identity = table->definition.identity,
                         .columns = table->layout.columns,
                         .types = table->layout.types,
                         .pending = table->refills.new_columns,
                         .left_out = table->left_out,
                         .problem = table->is_paused && table->failure ? table->failure : table->layout.problem};
}

static void add_mark(struct publisher *publisher, struct table *table, enum marks marks, bool everywhere)
{
    struct mark mark =
        mark_of(publisher, table, marks == MARKS_COVERING ? covered_moment(publisher, table) : (struct moment){0});
    AUTO_FREE char *key = mark_key(publisher->source), *value = mark_encode(&mark);

    batch_add(&publisher->batch, table->stream, RECORD_MARK, bytes_of(key), bytes_of(value))->everywhere = everywhere;
    if (everywhere)
        publisher->batch.purpose = BATCH_DURABLE;
}

/* A heartbeat says that a table is complete up to the present, so it can speak only for a table that is. */
static bool is_complete(const struct table *table)
{
    return table_is_readable(table) && !table_is_lagging(table) && !refill_queue_has_store_work(&table->refills) &&
           !table->has_due_tenants;
}

/* Gives a few of the idle tables a mark, in turn. */
static void remind_idle_tables(struct publisher *publisher)
{
    const struct tables *tables = publisher->tables;
    size_t wanted = 1 + tables->count / REMINDER_SECONDS;

    if (clock_ms() - publisher->idle.reminded_at < REMINDER_PAUSE_MS)
        return;
    publisher->idle.reminded_at = clock_ms();
    for (size_t tried = 0; tried < tables->count && wanted; tried++) {
        struct table *table = &tables->items[publisher->idle.next_to_remind++ % tables->count];

        if (table->idle_since) {
            add_mark(publisher, table, MARKS_COVERING, true);
            wanted--;
        }
    }
}

/* Among many tables, one whose backfill has yet to begin has nothing to say after its first mark. */
static bool awaits_backfill(const struct publisher *publisher, const struct table *table)
{
    const struct refill *backfill = &table->refills.next[REFILL_TABLE];

    return publisher->idle.list && publisher->tables->count > MOST_WITHOUT_HEARTBEATS && table_is_readable(table) &&
           backfill->number && !backfill->first_version && !table->refills.saved_version && !table->batch.records;
}

static void add_marks(struct publisher *publisher, enum marks marks, bool may_be_idle)
{
    each (table, *publisher->tables) {
        bool needs_mark = table->batch.needs_mark || table->batch.needs_first_mark;

        if (needs_mark || table->batch.records || (marks == MARKS_COVERING && !(may_be_idle && is_complete(table))))
            table_wake(publisher->tables, table);
        bool everywhere =
            needs_mark || (marks >= MARKS_FOR_ALL && !table->idle_since && !awaits_backfill(publisher, table));
        if (everywhere || table->batch.records)
            add_mark(publisher, table, marks, everywhere);
    }
    if (marks == MARKS_COVERING)
        remind_idle_tables(publisher);
}

/* This follows a delivery of covering marks, which are the last marks that these tables need. */
static void make_quiet_tables_idle(struct publisher *publisher)
{
    const struct batch *batch = &publisher->batch;

    for (size_t i = 0; i < batch->count; i++) {
        struct table *table = &publisher->tables->items[batch->items[i].stream];

        if (batch->items[i].kind == RECORD_MARK && !table->idle_since && is_complete(table) &&
            clock_ms() - table->active_at >= IDLE_AFTER_MS) {
            table->idle_since = batch->first_version + (int64_t)i;
            publisher->tables->has_idle_changes = true;
        }
    }
}

static void list_idle_tables(struct publisher *publisher)
{
    struct tables *tables = publisher->tables;
    AUTO_JSON json_t *list = json_object();

    each (table, *tables)
        if (table->idle_since)
            member_set_integer(list, tables->streams[table->stream].table, table->idle_since);
    free(publisher->idle.list);
    publisher->idle.list = json_text(list);
    publisher->idle.version = publisher->last_version;
    tables->has_idle_changes = false;
}

/* Versions follow the source's clock, and so do tokens. If that clock is set back, versions go on at half the pace of
 * real time, so that they soon pass any token that was taken just before. */
int64_t publisher_version_floor(const struct publisher *publisher)
{
    int64_t elapsed = publisher->reserved_at_us ? clock_read_us(CLOCK_MONOTONIC) - publisher->reserved_at_us : 0;

    return greatest(publisher->last_version + elapsed / 2, publisher->version_floor);
}

void publisher_note_versions(struct publisher *publisher, int64_t first, size_t count)
{
    publisher->last_version = first + (int64_t)count - 1;
    publisher->reserved_at_us = clock_read_us(CLOCK_MONOTONIC);
}

static bool reserve_versions(struct publisher *publisher, size_t count, int64_t *first, struct error *error)
{
    publisher->early.count = 0;
    if (!pg_number(publisher->pg, first, error, "select outdex.reserve_versions($1, $2, $3)",
                   PG_INTEGER(publisher->epoch), PG_INTEGER(count), PG_INTEGER(publisher_version_floor(publisher))))
        return false;
    publisher_note_versions(publisher, *first, count);
    return true;
}

/* Only MARKS_LIVE uses early versions. Other marks may say things that were learned after the last read. */
static bool take_versions(struct publisher *publisher, size_t count, int64_t *first, struct error *error)
{
    if (publisher->batch.purpose != BATCH_LIVE || publisher->early.count < count)
        return reserve_versions(publisher, count, first, error);
    *first = publisher->early.first;
    publisher->early.count = 0;
    return true;
}

bool publisher_tick(struct publisher *publisher, struct error *error)
{
    return reserve_versions(publisher, 1, &(int64_t){0}, error);
}

bool publisher_is_due(const struct publisher *publisher)
{
    return publisher->batch.count >= BATCH_RECORDS || publisher->batch.bytes.length >= BATCH_BYTES ||
           clock_ms() - publisher->durable_at >= DURABLE_MS;
}

int64_t publisher_reading_clock_us(const struct publisher *publisher)
{
    return clock_read_us(CLOCK_MONOTONIC) - publisher->delivering_us;
}

static void empty_batch(struct publisher *publisher, enum marks marks)
{
    batch_truncate(&publisher->batch, 0);
    publisher->early.count = 0;
    each (table, *publisher->tables) {
        if (table->batch.records || (marks == MARKS_FOR_ALL && !table->idle_since))
            metrics_add(METRIC_PUBLISHED, table->batch.records, publisher->source,
                        publisher->tables->streams[table->stream].table);
        table->batch = (struct table_batch){0};
    }
}

bool publisher_deliver(struct publisher *publisher, enum marks marks, struct error *error)
{
    if (!publisher->sink)
        return true;
    struct batch *batch = &publisher->batch;
    bool has_heartbeat = marks == MARKS_COVERING && publisher->tables->count > MOST_WITHOUT_HEARTBEATS;
    bool may_be_idle = has_heartbeat && heartbeats_are_arriving(publisher->heartbeats);
    int64_t first_version = 0, began = clock_read_us(CLOCK_MONOTONIC);

    batch->purpose = marks == MARKS_LIVE ? BATCH_LIVE : BATCH_BACKLOG;
    if (clock_ms() - publisher->durable_at >= DURABLE_MS)
        batch->purpose = BATCH_DURABLE;
    add_marks(publisher, marks, may_be_idle);
    if ((batch->count || has_heartbeat) &&
        !take_versions(publisher, batch->count + has_heartbeat, &first_version, error))
        return false;
    if (batch->count) {
        batch->first_version = first_version;
        if (!publisher->sink->deliver(publisher->sink, batch, error))
            return false;
        if (batch->purpose == BATCH_DURABLE)
            publisher->durable_at = clock_ms();
    }

    if (may_be_idle)
        make_quiet_tables_idle(publisher);
    if (marks >= MARKS_FOR_ALL && (publisher->tables->has_idle_changes || !publisher->idle.list))
        list_idle_tables(publisher);
    if (has_heartbeat)
        heartbeats_send(publisher->heartbeats,
                        &(struct heartbeat){publisher->last_version, publisher->lineage.text, publisher->present,
                                            publisher->idle.version, publisher->idle.list});
    empty_batch(publisher, marks);
    publisher->delivering_us += clock_read_us(CLOCK_MONOTONIC) - began;
    return true;
}

void publisher_finish(struct publisher *publisher)
{
    batch_finish(&publisher->batch);
    buffer_finish(&publisher->key);
    buffer_finish(&publisher->value);
    free(publisher->idle.list);
    free(publisher->previous.snapshot);
    free(publisher->present.snapshot);
}
