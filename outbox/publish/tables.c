#include "outbox/publish/tables.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/pg/constants.h"
#include "outbox/notes.h"

enum {
    FAILURES_THAT_PERSIST = 3
};

static struct published_columns columns_decode(const json_t *json)
{
    struct published_columns columns = {0};

    each_item (column, json)
        list_add(columns,
                 (struct published_column){member_text(column, "name"), member_text(column, "type"),
                                           member_text(column, "collation_name"), member_text(column, "fault")});
    return columns;
}

static struct table_layout layout_decode(const json_t *state)
{
    const json_t *queries = json_object_get(state, "queries");
    struct table_layout layout = {.problem = member_text(state, "problem"),
                                  .columns = columns_decode(json_object_get(state, "columns")),
                                  .types = described_types_decode(json_object_get(state, "types")),
                                  .rows_sql = member_text(queries, "rows_sql"),
                                  .range_sql = member_text(queries, "range_sql"),
                                  .keys_sql = member_text(queries, "keys_sql"),
                                  .first_page_sql = member_text(queries, "first_page_sql"),
                                  .next_page_sql = member_text(queries, "next_page_sql"),
                                  .key_names = names_decode(json_object_get(queries, "key_names")),
                                  .value_names = names_decode(json_object_get(queries, "value_names")),
                                  .watch_sql = names_decode(json_object_get(state, "watch_sql")),
                                  .has_partitions = member_flag(state, "has_partitions"),
                                  .has_refilling_watches = member_flag(state, "has_refilling_watches")};

    if (!layout.problem && !(layout.rows_sql && layout.keys_sql && layout.first_page_sql))
        layout.problem = "the table's layout in outdex.tables is incomplete.\nRun `outdex apply`";
    return layout;
}

static void forget_state(struct table *table)
{
    table_definition_finish(&table->definition);
    free(table->layout.columns.items);
    free(table->layout.types.items);
    names_finish(&table->layout.key_names);
    names_finish(&table->layout.value_names);
    names_finish(&table->layout.watch_sql);
    json_decref(table->json);
}

static bool has_same_member(const json_t *one, const json_t *other, const char *name)
{
    return json_equal(json_object_get(one, name), json_object_get(other, name));
}

/* `state` is one of the tables in outdex.relay_state(). */
static void take_state(struct table *table, json_t *state)
{
    /* After a change of types, readers must have a mark with the new types before they have any row. */
    table->batch.needs_first_mark |= table->json && !(has_same_member(table->json, state, "types") &&
                                                      has_same_member(table->json, state, "columns"));
    forget_state(table);
    table->json = json_incref(state);
    table->definition = table_definition_decode(json_object_get(state, "spec"));
    table->layout = layout_decode(state);
    refill_queue_take(&table->refills, json_object_get(state, "refills"));
    refill_queue_forget_queries(&table->refills);
    table->capture_id = member_integer(state, "capture_id");
    table->log = member_integer(state, "log");
    table->has_due_tenants = member_flag(state, "has_due_tenants");
    table->has_trigger_work = member_flag(state, "has_trigger_work");
    table->left_out = json_object_get(state, "left_out");
    table->open_traces = json_object_get(state, "open_traces");
    table->triggers_pause_ms = 0;
}

static void create_tables(struct tables *tables, const json_t *states)
{
    tables->count = json_array_size(states);
    tables->items = allocate(tables->count, sizeof *tables->items);
    tables->streams = allocate(tables->count, sizeof *tables->streams);
    each_item (state, states) {
        const char *name = member_text(state, "name");
        struct table *table = &tables->items[state_at];

        *table = (struct table){.id = member_integer(state, "id"),
                                .stream = state_at,
                                .subject = text_format("%s, table %s", tables->subject, name),
                                .read_size = FIRST_READ_SIZE,
                                .watch_size = FIRST_READ_SIZE,
                                .active_at = clock_ms()};
        take_state(table, state);
        tables->streams[state_at] = (struct stream){text_copy(name), text_copy(table->definition.topic),
                                                    table->definition.partitions, .most_bytes = WIRE_MOST_BYTES};
    }
}

/* `acknowledged` is the version of the last marks for all tables. An idle table's last mark is older than that. */
static void reload_table(struct tables *tables, struct table *table, json_t *state, int64_t acknowledged)
{
    int64_t idle_since = member_integer(state, "idle_since");

    json_object_del(state, "idle_since"); /* It is the one member whose change is no reason for a mark. */
    if (!json_equal(state, table->json))
        table_wake(tables, table);
    take_state(table, state);
    tables->has_kept_columns |= member_flag(state, "has_kept_columns");
    table->acknowledged_version = table->refills.saved_version
                                      ? greatest(table->refills.saved_version, idle_since ? idle_since : acknowledged)
                                      : 0;
}

bool tables_load(struct tables *tables, struct error *error)
{
    AUTO_JSON json_t *source = pg_json(tables->pg, error, "select outdex.relay_state() from outdex.check_whole()");
    const json_t *states = json_object_get(source, "tables");

    if (!source)
        return false;
    if (!tables->items)
        create_tables(tables, states);
    tables->has_kept_columns = false;
    bool has_new_definitions = false;
    bool are_the_same = json_array_size(states) == tables->count;
    for (size_t i = 0; are_the_same && i < tables->count; i++) {
        struct table *table = &tables->items[i];
        json_t *state = json_array_get(states, i);

        has_new_definitions |= !has_same_member(table->json, state, "definitions");
        reload_table(tables, table, state, member_integer(source, "acknowledged_version"));
        are_the_same =
            member_integer(state, "id") == table->id && text_equal(table->definition.topic, tables->streams[i].topic);
    }
    tables->generation = member_integer(source, "generation");
    tables->has_news = true;
    if (!are_the_same) {
        error_record(error, ERROR_SERVER, "the tables to publish have changed");
        error->transient = true;
    }
    return are_the_same && (!has_new_definitions || pg_forget_plans(tables->pg, error));
}

void workload_finish(struct workload *workload)
{
    each (group, workload->groups)
        buffer_finish(&group->keys);
    free(workload->groups.items);
    buffer_finish(&workload->touched);
    *workload = (struct workload){0};
}

void tables_finish(struct tables *tables)
{
    each (table, *tables) {
        forget_state(table);
        refill_queue_finish(&table->refills);
        workload_finish(&table->workload);
        coverage_finish(&table->coverage);
        free(table->lag.reached.snapshot);
        free(table->lag.heading_for.snapshot);
        free(table->subject);
        free(table->failure);
        free(table->failed_column);
        free(tables->streams[table->stream].table);
        free(tables->streams[table->stream].topic);
    }
    free(tables->items);
    free(tables->streams);
}

struct table *tables_find(const struct tables *tables, int64_t capture_id)
{
    each (table, *tables)
        if (table->capture_id == table_of_capture_id(capture_id))
            return table;
    return NULL;
}

bool table_is_readable(const struct table *table)
{
    return !table->is_paused && !table->layout.problem;
}

bool table_is_lagging(const struct table *table)
{
    return table->lag.capture_id != 0;
}

void table_wake(struct tables *tables, struct table *table)
{
    tables->has_idle_changes |= table->idle_since != 0;
    table->idle_since = 0;
    table->active_at = clock_ms();
}

bool table_pause(struct tables *tables, struct table *table, struct error *error)
{
    if (pg_is_lost(tables->pg))
        return false;
    /* If the generation has risen, the migration behind the last failure has been followed, and this failure comes from
     * a new migration. Following will repair it too, so the index is not reported as invalid. */
    bool is_new_migration = error_is(error, SQLSTATE_RENAMED) && tables->generation != table->failed_generation;

    table->failed_generation = tables->generation;
    table->is_paused = true;
    retry_failed(&table->retry, table->subject, error);
    if (pg_is_lock_conflict(error) && table->retry.failures >= FAILURES_THAT_PERSIST) {
        table->has_lock_note = true;
        relay_note(tables->pg, tables->epoch, table->id, RELAY_NOTE_LOCK, NULL);
    } else if (table->retry.failures >= FAILURES_THAT_PERSIST && !is_new_migration) {
        free(table->failure);
        table->failure = text_format("the relay cannot follow table %s: %s.\nIt goes on by itself once that is mended",
                                     tables->streams[table->stream].table, error->message);
    }
    return true;
}

void table_resume(struct tables *tables, struct table *table)
{
    table->is_paused = false;
    text_replace(&table->failure, NULL);
    if (table->has_lock_note)
        relay_note(tables->pg, tables->epoch, table->id, RELAY_NOTE_NONE, NULL);
    table->has_lock_note = false;
}

void table_log_full_refill(const struct table *table, const char *cause)
{
    log_warning(table->subject, "%s; all rows will be published again", cause);
}

bool table_request_full_refill(struct tables *tables, struct table *table, const char *cause, struct error *error)
{
    table_log_full_refill(table, cause);
    return pg_run(tables->pg, error, "select outdex.request_refill($1, $2)", PG_INTEGER(table->id), cause) &&
           tables_load(tables, error);
}
