#include "outbox/resync.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/metrics.h"
#include "outbox/reader.h"

enum {
    SHORTEST_STEP_MS = 50, /* under backfill_rate */
    SAVE_MS = 250,
};

/* The columns of a layout's first_page_sql and next_page_sql. */
enum {
    KEYS,
    COUNT,
    LAST_KEY
};

/* A mark goes first. A build that does not read the stream from its start notes the first mark that it sees, and is
 * completed only by a resync that begins after that. */
static bool begin(struct publisher *publisher, struct table *table, struct error *error)
{
    table->batch.needs_mark = true;
    if (!publisher_deliver(publisher, MARKS_BACKLOG, error))
        return false;

    if (!pg_number(publisher->pg, &table->resync.first_version, error, "select outdex.begin_resync($1, $2, $3)",
                   PG_INTEGER(publisher->epoch), PG_INTEGER(table->id), PG_INTEGER(publisher->tables->generation)))
        return pg_is_lock_conflict(error);
    if (table->resync.first_version == RESYNC_WANTED) /* The definitions have changed, and the next cycle loads them. */
        return true;
    table->resync.total = 0;
    metrics_add(METRIC_RESYNCS, 1, publisher->source, publisher->tables->streams[table->stream].table);
    log_info(table->subject, "publishing all rows");
    return true;
}

static bool estimate_rows(struct publisher *publisher, struct table *table, struct error *error)
{
    return pg_number(publisher->pg, &table->resync.total, error, "select greatest(outdex.estimate_rows($1), 1)",
                     PG_INTEGER(table->id));
}

/* Delivers a page. A NULL cursor ends the resync. The place is saved in the source only if every part of the next
 * stage has the rows. */
static bool advance(struct publisher *publisher, struct table *table, const char *cursor, struct error *error)
{
    bool saves_place = !cursor || clock_ms() - table->resync.saved_at >= SAVE_MS;

    table->batch.needs_mark = saves_place;
    if (!publisher_deliver(publisher, MARKS_BACKLOG, error))
        return false;
    if (saves_place && publisher->sink->state(publisher->sink) == SINK_WHOLE &&
        !pg_run(publisher->pg, error, "select outdex.advance_resync($1, $2, $3, $4, $5, $6)",
                PG_INTEGER(publisher->epoch), PG_INTEGER(table->id), PG_INTEGER(table->resync.first_version), cursor,
                PG_INTEGER(table->resync.done), PG_INTEGER(publisher->batch.first_version)))
        return false;
    if (saves_place)
        table->resync.saved_at = clock_ms();
    text_replace(&table->resync.cursor, cursor);
    retry_succeeded(&table->retry, table->subject);
    if (cursor)
        return true;
    log_info(table->subject, "published all %" PRId64 " rows", table->resync.done);
    table->sweep = table->resync.first_version;
    table->resync.first_version = RESYNC_NONE;
    table->resync.replaces_changes = false;
    names_finish(&table->resync.pending);
    publisher->tables->wants_covering_mark = true;
    return true;
}

static bool publish_page(struct publisher *publisher, struct table *table, int64_t *budget, struct error *error)
{
    struct pg_statement *scan =
        PG_STATEMENT(table->resync.cursor ? table->layout.next_page_sql : table->layout.first_page_sql,
                     table->resync.cursor, PG_INTEGER(*budget));

    scan->binary_result = true;
    scan->deadline_seconds = PG_BATCH_SECONDS;
    AUTO_RESULT PGresult *page = pg_execute(publisher->pg, scan, error);
    if (!page)
        return table_pause(publisher->tables, table, error);
    if (!publish_rows(publisher, table, pg_bytes(page, 0, KEYS), error))
        return false;
    if (table->is_paused)
        return true;

    int64_t rows = pg_integer(page, 0, COUNT);
    bool is_last = rows < *budget;
    *budget -= rows;
    table->resync.done += rows;
    return advance(publisher, table, is_last ? NULL : pg_text(page, 0, LAST_KEY), error);
}

/* Under backfill_rate, the time since the last step earns rows, up to a second's worth. */
static int64_t rows_allowed(const struct resync_pace *pace, int64_t now)
{
    int64_t rate = pace->rows_per_second, earning_ms = least(now - pace->paid_until, 1000);

    if (!rate)
        return BATCH_RECORDS;
    return earning_ms < SHORTEST_STEP_MS ? 0 : least(rate * earning_ms / 1000, BATCH_RECORDS);
}

bool resync_step(struct publisher *publisher, struct resync_pace *pace, bool *has_worked, struct error *error)
{
    int64_t rate = pace->rows_per_second, began = clock_ms();
    int64_t allowed = rows_allowed(pace, began), budget = allowed;
    bool needs_check = false;

    each (table, *publisher->tables)
        needs_check |= budget && table->resync.first_version != RESYNC_NONE && table->layout.types.count;
    if (needs_check && !tables_check(publisher->tables, error))
        return false;
    /* The tables take turns to go first, so that a small one does not wait for a large one. */
    for (size_t i = 0; i < publisher->tables->count && budget > 0; i++) {
        struct table *table = &publisher->tables->items[pace->turn++ % publisher->tables->count];

        if (table->resync.first_version == RESYNC_NONE || !table_is_readable(table))
            continue;
        *has_worked = true;
        if (table->resync.first_version == RESYNC_WANTED && !begin(publisher, table, error))
            return false;
        if (!table->resync.total && !estimate_rows(publisher, table, error))
            return false;
        if (table->resync.first_version != RESYNC_WANTED && !publish_page(publisher, table, &budget, error))
            return false;
    }
    if (rate && allowed) /* No rows are earned while there is nothing to do. */
        pace->paid_until =
            budget ? began : greatest(pace->paid_until, began - 1000) + (allowed * 1000 + rate - 1) / rate;
    return true;
}
