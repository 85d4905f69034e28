#include "outbox/refill/follow.h"

#include "common/clock.h"
#include "common/pg/event_triggers.h"
#include "joins/trace.h"
#include "outbox/timing.h"

static bool try_to_follow(struct tables *tables, struct table *table, bool has_lost_keys, struct error *error)
{
    AUTO_RESULT PGresult *cause = pg_query(tables->pg, error, "select outdex.follow_table($1, $2)",
                                           PG_INTEGER(table->id), PG_BOOLEAN(has_lost_keys));

    if (pg_value(cause).data)
        table_log_full_refill(table, pg_value(cause).data);
    if (!cause)
        name_event_triggers(tables->pg, error);
    return cause != NULL;
}

bool follow_table(struct tables *tables, struct table *table, bool has_lost_keys, struct error *error)
{
    if (!try_to_follow(tables, table, has_lost_keys, error))
        return table_pause(tables, table, error);
    return tables_load(tables, error);
}

bool follow_traces(struct tables *tables, struct table *table, struct error *error)
{
    AUTO_JSON json_t *traces = json_deep_copy(table->open_traces);

    trace_each(traces);
    AUTO_FREE char *text = json_text(traces);
    if (!pg_run(tables->pg, error, "select outdex.save_traces($1, $2)", tables->streams[table->stream].table, text))
        return table_pause(tables, table, error);
    return follow_table(tables, table, false, error);
}

/* Reading no rows still takes the locks and checks the privileges. */
static bool can_read(struct tables *tables, const struct table *table, struct error *error)
{
    return !table->layout.rows_sql || pg_run(tables->pg, error, table->layout.rows_sql, "{}", "0");
}

bool follow_paused_tables(struct tables *tables, struct error *error)
{
    each (table, *tables) {
        if (!table->is_paused || !retry_is_due(&table->retry))
            continue;
        bool is_followed = try_to_follow(tables, table, false, error);
        if (is_followed && !tables_load(tables, error))
            return false;
        if (is_followed && can_read(tables, table, error))
            table_resume(tables, table);
        else if (!table_pause(tables, table, error))
            return false;
    }
    return true;
}

bool follow_tenants(struct tables *tables, struct table *table, int64_t until, struct error *error)
{
    int64_t has_worked = 0, count = 0;

    do {
        if (!pg_number(tables->pg, &has_worked, error, "select outdex.follow_next_tenant($1)::int",
                       PG_INTEGER(table->id))) {
            if (!pg_is_lock_conflict(error)) /* A conflict is with `apply`, which is doing the same work. */
                return table_pause(tables, table, error);
            has_worked = 0;
        }
        count += has_worked;
    } while (has_worked && clock_ms() < until);
    table->tenants_at = count ? 0 : clock_ms() + LOCKED_TENANTS_MS;
    return !count || tables_load(tables, error);
}

bool follow_left_out_tenants(struct tables *tables, struct error *error)
{
    each (table, *tables)
        if (json_object_size(table->left_out) && table_is_readable(table) &&
            !pg_run(tables->pg, error, "select outdex.review_left_out($1)", PG_INTEGER(table->id)) &&
            !pg_is_lock_conflict(error) && !table_pause(tables, table, error))
            return false;
    return true;
}

/* No change is missed for lack of these triggers, so a failure only makes the next try wait longer. */
bool follow_tend_triggers(struct tables *tables, struct table *table, struct error *error)
{
    int64_t is_left = 0;
    bool has_run =
        pg_number(tables->pg, &is_left, error, "select outdex.tend_triggers($1)::int", PG_INTEGER(table->id));

    table->has_trigger_work = is_left || !has_run;
    table->triggers_pause_ms = least(table->triggers_pause_ms + TRIGGER_RETRY_STEP_MS, LONGEST_TRIGGER_RETRY_MS);
    table->triggers_at = clock_ms() + table->triggers_pause_ms;
    return has_run || !pg_is_lost(tables->pg);
}
