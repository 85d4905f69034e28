/* Publishes every row of a table, a page at a time between cycles. The first backfill is one of these. When it ends,
 * the marks carry its first version as the sweep: whatever is older no longer exists. */
#include "common/clock.h"
#include "common/json.h"
#include "common/metrics.h"
#include "outbox/term.h"

enum {
    SHORTEST_STEP_MS = 50, /* under backfill_rate */
    SAVE_MS = 250,
};

/* The columns of the layout's scan queries */
enum {
    KEYS,
    COUNT,
    LAST_KEY
};

/* A mark goes first. A copy that lacks history notes the first that it sees, and needs a resync begun after that. */
static bool begin(struct term *term, struct table *table, struct error *error)
{
    table->needs_mark = true;
    if (!deliver(term, MARKS_AS_NEEDED, error))
        return false;

    AUTO_RESULT PGresult *first =
        pg_query(term->pg, error, "select outdex.begin_resync($1, $2, $3)", PG_INTEGER(term->epoch),
                 PG_INTEGER(table->id), PG_INTEGER(term->generation));
    if (!first || !pg_text(first, 0, 0)) /* the next cycle finds out why */
        return first || pg_gave_way(error);
    table->resync_from = pg_integer(first, 0, 0);
    table->resync_total = 0;
    metrics_add(METRIC_RESYNCS, 1, term->source, term->streams[table->stream].table);
    log_info(table->subject, "publishing all rows");
    return true;
}

static bool estimate_rows(struct term *term, struct table *table, struct error *error)
{
    AUTO_RESULT PGresult *rows = pg_query(term->pg, error, "select outdex.estimate_rows($1)", PG_INTEGER(table->id));

    if (rows)
        table->resync_total = greatest(pg_integer(rows, 0, 0), 1);
    return rows != NULL;
}

/* Delivers a page. A NULL cursor ends the resync. The source learns of it only if all of the next stage has the rows.
 */
static bool advance(struct term *term, struct table *table, const char *cursor, struct error *error)
{
    bool saves_place = !cursor || clock_ms() - table->resync_saved_at >= SAVE_MS;

    table->needs_mark = saves_place;
    if (!deliver(term, MARKS_AS_NEEDED, error))
        return false;
    if (saves_place && term->sink->state(term->sink) == SINK_WHOLE &&
        !pg_run(term->pg, error, "select outdex.advance_resync($1, $2, $3, $4, $5, $6)", PG_INTEGER(term->epoch),
                PG_INTEGER(table->id), PG_INTEGER(table->resync_from), cursor, PG_INTEGER(table->resync_done),
                PG_INTEGER(term->batch.first_version)))
        return false;
    if (saves_place)
        table->resync_saved_at = clock_ms();
    text_replace(&table->resync_cursor, cursor);
    retry_succeeded(&table->retry, table->subject);
    if (cursor)
        return true;
    log_info(table->subject, "published all %" PRId64 " rows", table->resync_done);
    table->sweep = table->resync_from;
    table->resync_from = RESYNC_NONE;
    json_object_del(table->state, "holding");
    json_object_del(table->state, "pending");
    term->wants_cover = true;
    return true;
}

static bool publish_page(struct term *term, struct table *table, int64_t *budget, struct error *error)
{
    struct pg_statement *scan =
        PG_STATEMENT(member_text(table->layout, table->resync_cursor ? "scan_next" : "scan_first"),
                     table->resync_cursor, PG_INTEGER(*budget));

    scan->binary_result = true;
    scan->deadline_seconds = PG_BATCH_SECONDS;
    AUTO_RESULT PGresult *page = pg_execute(term->pg, scan, error);
    if (!page)
        return table_set_aside(term, table, error);
    if (!publish_rows(term, table, pg_bytes(page, 0, KEYS), error))
        return false;
    if (table->is_aside)
        return true;

    int64_t rows = pg_integer(page, 0, COUNT);
    bool is_last = rows < *budget;
    *budget -= rows;
    table->resync_done += rows;
    return advance(term, table, is_last ? NULL : pg_text(page, 0, LAST_KEY), error);
}

/* Under backfill_rate, the time since the last step earns rows, up to a second's worth. */
static int64_t rows_allowed(const struct term *term, int64_t now)
{
    int64_t rate = term->config->backfill_rate, earning_ms = least(now - term->resync_paid_until, 1000);

    if (!rate)
        return BATCH_RECORDS;
    return earning_ms < SHORTEST_STEP_MS ? 0 : least(rate * earning_ms / 1000, BATCH_RECORDS);
}

bool resync_step(struct term *term, bool *worked, struct error *error)
{
    int64_t rate = term->config->backfill_rate, began = clock_ms();
    int64_t allowed = rows_allowed(term, began), budget = allowed;

    /* The tables take turns to go first, so that a small one does not wait for a large one. */
    for (size_t i = 0; i < term->table_count && budget > 0; i++) {
        struct table *table = &term->tables[term->resync_turn++ % term->table_count];

        if (table->resync_from == RESYNC_NONE || !table_is_readable(table))
            continue;
        *worked = true;
        if (table->resync_from == RESYNC_WANTED && !begin(term, table, error))
            return false;
        if (!table->resync_total && !estimate_rows(term, table, error))
            return false;
        if (table->resync_from != RESYNC_WANTED && !publish_page(term, table, &budget, error))
            return false;
    }
    if (rate && allowed) /* nothing is saved up while there is nothing to do */
        term->resync_paid_until =
            budget ? began : greatest(term->resync_paid_until, began - 1000) + (allowed * 1000 + rate - 1) / rate;
    return true;
}
