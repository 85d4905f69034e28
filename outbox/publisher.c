#include "common/clock.h"
#include "common/json.h"
#include "common/metrics.h"
#include "outbox/term.h"

/* The moment up to which all of a table's changes are in this batch or an earlier one, or NULL. */
static const struct moment *covered_moment(const struct term *term, const struct table *table)
{
    if (!table_is_readable(table) || member_flag(table->state, "holding"))
        return NULL;
    if (!table->has_spilled)
        return &term->present;
    return term->previous.time ? &term->previous : NULL;
}

static void set_integer_if(json_t *mark, const char *name, int64_t value, bool condition)
{
    if (condition)
        json_object_set_new(mark, name, json_integer(value));
}

static void set_unless_empty(json_t *mark, const char *name, json_t *value)
{
    if (json_array_size(value) || json_object_size(value))
        json_object_set(mark, name, value);
}

/* Each mark says all that an indexer needs, since compaction keeps only the last. */
static char *mark_value(const struct term *term, const struct table *table, const struct moment *covered)
{
    const char *problem = table->is_aside && table->trouble ? table->trouble : member_text(table->layout, "problem");
    AUTO_JSON json_t *mark = json_pack("{sI sI sI sO sO ss*}", "log", (json_int_t)member_integer(table->state, "log"),
                                       "sweep", (json_int_t)table->sweep, "sent", (json_int_t)term->present.time,
                                       "identity", json_object_get(json_object_get(table->state, "spec"), "identity"),
                                       "columns", json_object_get(table->layout, "columns"), "problem", problem);

    set_unless_empty(mark, "pending", json_object_get(table->state, "pending"));
    set_unless_empty(mark, "collations", json_object_get(table->layout, "collations"));
    set_unless_empty(mark, "faults", json_object_get(table->layout, "faults"));
    set_integer_if(mark, "oldest_change", table->oldest_change, table->oldest_change != 0);
    set_integer_if(mark, "resync_done", table->resync_done, table->resync_from != RESYNC_NONE);
    set_integer_if(mark, "resync_total", table->resync_total, table->resync_from != RESYNC_NONE);
    if (covered) {
        json_object_set_new(mark, "snapshot", json_string(covered->snapshot));
        json_object_set_new(mark, "time", json_integer(covered->time));
    }
    return json_text(mark);
}

static void add_marks(struct term *term, enum marks marks)
{
    AUTO_FREE char *key = wire_mark_key(term->source);

    for (struct table *table = term->tables; table < term->tables + term->table_count; table++) {
        bool everywhere = marks >= MARKS_FOR_ALL || table->needs_mark;

        if (!everywhere && !table->records)
            continue;
        AUTO_FREE char *value = mark_value(term, table, marks == MARKS_COVERING ? covered_moment(term, table) : NULL);
        batch_add(&term->batch, table->stream, RECORD_MARK, bytes_of(key), bytes_of(value))->everywhere = everywhere;
        if (everywhere)
            term->batch.purpose = BATCH_TO_RELY_ON;
    }
}

static bool reserve_versions(struct term *term, struct error *error)
{
    AUTO_RESULT PGresult *first =
        pg_query(term->pg, error, "select outdex.reserve_versions($1, $2, $3)", PG_INTEGER(term->epoch),
                 PG_INTEGER(term->batch.count), PG_INTEGER(term->last_version));

    if (!first)
        return false;
    term->batch.first_version = pg_integer(first, 0, 0);
    term->last_version = term->batch.first_version + (int64_t)term->batch.count - 1;
    return true;
}

bool deliver(struct term *term, enum marks marks, struct error *error)
{
    term->batch.purpose = marks == MARKS_IN_PASSING ? BATCH_IN_PASSING : BATCH_OF_BACKLOG;
    add_marks(term, marks);
    if (term->batch.count == 0)
        return true;
    if (!reserve_versions(term, error) || !term->sink->deliver(term->sink, &term->batch, error))
        return false;
    batch_truncate(&term->batch, 0);
    for (struct table *table = term->tables; table < term->tables + term->table_count; table++) {
        if (table->records || marks == MARKS_FOR_ALL)
            metrics_add(METRIC_PUBLISHED, table->records, term->source, term->streams[table->stream].table);
        table->records = 0;
        table->needs_mark = false;
    }
    return true;
}
