/* One cycle: publish the changes that this snapshot sees and the last one did not. */
#include "common/clock.h"
#include "common/json.h"
#include "common/pg/array.h"
#include "outbox/term.h"

enum {
    COVER_MS = 1000,
    PROMPT_HOOK = 0,
};

/* The columns of outdex.poll(). The first row describes the cycle. */
enum {
    HOOK,
    KEYS,
    COUNT,
    MOMENT,
    EVERYTHING,
    LAST_XID,
    LAST_SEQ,
    SNAPSHOT,
    GENERATION
};

struct cycle {
    struct cursor cursor;
    int64_t changes;
    bool has_begun, has_more;
    bool needs_another; /* a token may be waiting that this cycle cannot cover */
};

void cycle_start_over(struct term *term)
{
    text_replace(&term->previous.snapshot, NO_SNAPSHOT);
    term->previous.time = 0;
    term->round = clock_read_us(CLOCK_MONOTONIC);
    term->wants_cover = true;
}

/* NULL for a hook that has been disowned: a resync stands in for its changes. */
static struct table *owner_of(const struct term *term, int64_t hook)
{
    for (struct table *table = term->tables; table < term->tables + term->table_count; table++)
        if (table->hook == hook - hook % HOOKS_IN_BLOCK)
            return table;
    return NULL;
}

static bool take_hook(struct term *term, struct cycle *cycle, const PGresult *page, int row, struct error *error)
{
    int64_t hook = pg_integer(page, row, HOOK), moment = pg_integer(page, row, MOMENT);
    struct table *table = owner_of(term, hook);

    if (hook == PROMPT_HOOK) {
        term->wants_cover = true;
        cycle->needs_another |= moment >= term->present.time;
    }
    if (!table || !table_is_readable(table))
        return true;
    if (pg_boolean(page, row, EVERYTHING))
        return table_follow(term, table, true, error);
    table->oldest_change = table->oldest_change ? least(table->oldest_change, moment) : moment;
    AUTO_BUFFER struct buffer keys = {0};
    pg_array_distinct(&keys, pg_bytes(page, row, KEYS));
    if (hook == table->hook)
        return publish_rows(term, table, buffer_bytes(&keys), error);
    return publish_watched(term, table, (size_t)(hook - table->hook - 1), buffer_bytes(&keys), error);
}

static void move_cursor(struct cycle *cycle, const PGresult *page)
{
    int64_t changes = 0;

    for (int row = 1; row < PQntuples(page); row++) {
        struct cursor last = {pg_integer(page, row, LAST_XID), pg_integer(page, row, LAST_SEQ)};

        changes += pg_integer(page, row, COUNT);
        if (last.xid > cycle->cursor.xid || (last.xid == cycle->cursor.xid && last.seq > cycle->cursor.seq))
            cycle->cursor = last;
    }
    cycle->has_more = changes == BATCH_RECORDS;
    cycle->changes += changes;
}

/* Rows from a partition that no fingerprint has seen would never be taken back if it were dropped before one did. */
static bool may_have_new_partitions(const struct term *term, const PGresult *page)
{
    for (int row = 1; row < PQntuples(page); row++) {
        const struct table *table = owner_of(term, pg_integer(page, row, HOOK));

        if (table && member_flag(table->layout, "has_partitions"))
            return true;
    }
    return false;
}

static bool take_page(struct term *term, struct cycle *cycle, struct error *error)
{
    struct pg_statement *poll =
        PG_STATEMENT("select * from outdex.poll($1, $2, $3, $4, $5)", term->previous.snapshot,
                     cycle->has_begun ? term->present.snapshot : NULL, PG_INTEGER(cycle->cursor.xid),
                     PG_INTEGER(cycle->cursor.seq), PG_INTEGER(BATCH_RECORDS));

    poll->binary_result = true;
    AUTO_RESULT PGresult *page = pg_execute(term->pg, poll, error);
    if (!page && error_is(error, "22") && pg_run(term->pg, error, "select outdex.drop_untranslatable()"))
        error->transient = true;
    if (!page)
        return false;
    if (!cycle->has_begun) {
        text_replace(&term->present.snapshot, pg_text(page, 0, SNAPSHOT));
        term->present.time = pg_integer(page, 0, MOMENT);
    }
    cycle->has_begun = true;
    move_cursor(cycle, page);
    if (pg_integer(page, 0, GENERATION) != term->generation && !tables_load(term, error))
        return false;
    if (may_have_new_partitions(term, page) && !tables_check(term, error))
        return false;
    for (int row = 1; row < PQntuples(page); row++) {
        if (!take_hook(term, cycle, page, row, error))
            return false;
    }
    return true;
}

/* Follows a delivery that marked every table, so that one version tells what the next stage must hold. */
static void acknowledge(struct term *term, const struct cycle *cycle)
{
    AUTO_BUFFER struct buffer kept = {0};

    term->acknowledged_at = clock_ms();
    if (term->sink->state(term->sink) != SINK_WHOLE)
        return;
    buffer_printf(&kept, "{");
    for (const struct table *table = term->tables; table < term->tables + term->table_count; table++)
        if (table->is_aside)
            buffer_printf(&kept, "%s%" PRId64, kept.length > 1 ? "," : "", table->hook);
    buffer_printf(&kept, "}");
    keeper_acknowledge(term->keeper, &(struct acknowledgement){
                                         .epoch = term->epoch,
                                         .round = term->round,
                                         .version = term->batch.first_version,
                                         .complete = cycle->has_more ? term->previous.snapshot : term->present.snapshot,
                                         .present = cycle->has_more ? term->present.snapshot : NULL,
                                         .upto = cycle->cursor,
                                         .kept = kept.data,
                                     });
}

static enum marks marks_due(const struct term *term, const struct cycle *cycle)
{
    if (cycle->has_more)
        return clock_ms() - term->acknowledged_at >= COVER_MS ? MARKS_FOR_ALL : MARKS_AS_NEEDED;
    if (term->wants_cover || clock_ms() - term->covered_at >= COVER_MS)
        return MARKS_COVERING;
    return MARKS_IN_PASSING;
}

static void note_covered(struct term *term, const struct cycle *cycle)
{
    term->covered_at = clock_ms();
    term->wants_cover = cycle->needs_another;
    for (struct table *table = term->tables; table < term->tables + term->table_count; table++) {
        term->wants_cover |= table->has_spilled;
        if (!table->is_aside && table->resync_from == RESYNC_NONE)
            retry_succeeded(&table->retry, table->subject);
    }
}

static bool close_page(struct term *term, const struct cycle *cycle, struct error *error)
{
    enum marks marks = marks_due(term, cycle);

    /* The fingerprints are compared after the snapshot, so no mark covers a change that fired no trigger. */
    if ((marks == MARKS_COVERING && !tables_check(term, error)) || !deliver(term, marks, error))
        return false;
    if (marks >= MARKS_FOR_ALL)
        acknowledge(term, cycle);
    if (marks == MARKS_COVERING)
        note_covered(term, cycle);
    for (size_t i = 0; i < term->table_count; i++)
        term->tables[i].oldest_change = 0;
    return true;
}

bool cycle_run(struct term *term, int64_t *changes, struct error *error)
{
    struct cycle cycle = {0};

    for (size_t i = 0; i < term->table_count; i++)
        term->tables[i].has_spilled = false;
    do {
        if (!take_page(term, &cycle, error) || !close_page(term, &cycle, error))
            return false;
    } while (cycle.has_more);
    text_replace(&term->previous.snapshot, term->present.snapshot);
    term->previous.time = term->present.time;
    *changes = cycle.changes;
    return true;
}
