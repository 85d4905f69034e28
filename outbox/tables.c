#include "common/clock.h"
#include "common/json.h"
#include "common/record/wire.h"
#include "outbox/term.h"

enum {
    FIRST_SLICE = 32,
    FAILURES_THAT_PERSIST = 3,
};

static void create_tables(struct term *term, const json_t *states)
{
    term->table_count = json_array_size(states);
    term->tables = allocate(term->table_count, sizeof *term->tables);
    term->streams = allocate(term->table_count, sizeof *term->streams);
    each_item (state, states) {
        const json_t *spec = json_object_get(state, "spec");

        term->streams[state_at] = (struct stream){.table = text_copy(member_text(state, "name")),
                                                  .topic = text_copy(member_text(spec, "topic")),
                                                  .partitions = (int)member_integer(spec, "partitions"),
                                                  .most_bytes = WIRE_MOST_BYTES};
        term->tables[state_at] =
            (struct table){.stream = state_at,
                           .subject = text_format("%s, table %s", term->subject, member_text(state, "name")),
                           .id = member_integer(state, "id"),
                           .slice = FIRST_SLICE};
    }
}

static bool are_same_streams(const struct term *term, const json_t *states)
{
    if (json_array_size(states) != term->table_count)
        return false;
    each_item (state, states)
        if (member_integer(state, "id") != term->tables[state_at].id ||
            !text_equal(member_text(json_object_get(state, "spec"), "topic"), term->streams[state_at].topic))
            return false;
    return true;
}

static void take_state(struct table *table, json_t *state)
{
    json_decref(table->state);
    table->state = json_incref(state);
    table->layout = json_object_get(state, "layout");
    table->hook = member_integer(state, "hook");
    table->sweep = member_integer(state, "sweep");
    table->resync_from =
        json_is_null(json_object_get(state, "resync_from")) ? RESYNC_NONE : member_integer(state, "resync_from");
    table->resync_done = member_integer(state, "resync_done");
    text_replace(&table->resync_cursor, member_text(state, "resync_cursor"));
}

static int64_t expected_version(const struct table *table, int64_t acknowledged)
{
    int64_t resynced = member_integer(table->state, "resynced_to");

    return resynced ? greatest(resynced, acknowledged) : 0;
}

bool tables_load(struct term *term, struct error *error)
{
    AUTO_JSON json_t *source = pg_json(term->pg, error, "select outdex.relay_state()");
    const json_t *states = json_object_get(source, "tables");

    if (!source)
        return false;
    if (!term->tables)
        create_tables(term, states);
    if (!are_same_streams(term, states)) {
        error_record(error, ERROR_SERVER, "the tables to publish have changed");
        error->transient = true;
        return false;
    }
    each_item (state, states) {
        take_state(&term->tables[state_at], state);
        term->streams[state_at].expected_version =
            expected_version(&term->tables[state_at], member_integer(source, "acknowledged_version"));
    }
    term->generation = member_integer(source, "generation");
    term->wants_cover = true;
    return true;
}

void tables_finish(struct term *term)
{
    for (size_t i = 0; i < term->table_count; i++) {
        json_decref(term->tables[i].state);
        free(term->tables[i].subject);
        free(term->tables[i].resync_cursor);
        free(term->tables[i].trouble);
        free(term->streams[i].table);
        free(term->streams[i].topic);
    }
    free(term->tables);
    free(term->streams);
}

bool table_is_readable(const struct table *table)
{
    return !table->is_aside && !member_text(table->layout, "problem");
}

bool table_set_aside(struct term *term, struct table *table, struct error *error)
{
    if (pg_is_lost(term->pg))
        return false;
    table->is_aside = true;
    retry_failed(&table->retry, table->subject, error);
    if (!pg_gave_way(error) && table->retry.failures >= FAILURES_THAT_PERSIST) {
        free(table->trouble);
        table->trouble = text_format("the relay cannot follow table %s: %s. It goes on by itself once that is mended",
                                     term->streams[table->stream].table, error->message);
    }
    return true;
}

static bool follow(struct term *term, struct table *table, bool trigger_failed, struct error *error)
{
    AUTO_RESULT PGresult *change =
        pg_query(term->pg, error, "select outdex.follow($1, $2)", PG_INTEGER(table->id), PG_BOOLEAN(trigger_failed));

    if (change && pg_text(change, 0, 0))
        log_warning(table->subject, "%s; it will be resynced", pg_text(change, 0, 0));
    return change != NULL;
}

bool table_follow(struct term *term, struct table *table, bool trigger_failed, struct error *error)
{
    return follow(term, table, trigger_failed, error) ? tables_load(term, error) : table_set_aside(term, table, error);
}

bool tables_check(struct term *term, struct error *error)
{
    AUTO_JSON json_t *report = pg_json(term->pg, error, "select outdex.check_fingerprints()");

    if (!report || (member_integer(report, "generation") != term->generation && !tables_load(term, error)))
        return false;
    each_item (id, json_object_get(report, "drifted"))
        for (struct table *table = term->tables; table < term->tables + term->table_count; table++)
            if (table->id == json_integer_value(id) && !table->is_aside && !table_follow(term, table, false, error))
                return false;
    return true;
}

/* Reading no rows still takes the locks and checks the privileges. */
static bool can_read(struct term *term, const struct table *table, struct error *error)
{
    const char *query = member_text(table->layout, "read");

    return !query || pg_run(term->pg, error, query, "{}", "1", "0", "0");
}

bool tables_bring_back(struct term *term, bool *any, struct error *error)
{
    for (struct table *table = term->tables; table < term->tables + term->table_count; table++) {
        if (!table->is_aside || !retry_is_due(&table->retry))
            continue;
        bool is_followed = follow(term, table, false, error);
        if (is_followed && !tables_load(term, error))
            return false;
        if (is_followed && can_read(term, table, error)) {
            table->is_aside = false;
            *any = true;
        } else if (!table_set_aside(term, table, error)) {
            return false;
        }
    }
    return true;
}
