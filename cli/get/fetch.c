/* An index may lag behind its source. So each fetched row's entries are computed again, with the same SQL that fills
 * the index, and an entry is kept only if its key is among them. An entry whose included columns are out of date is
 * updated instead of dropped, because dropping it would hide a row that matches. */
#include "cli/get/fetch.h"

#include "common/explanation.h"
#include "common/pg/rows.h"

/* The columns of a fetched row. */
enum {
    FETCHED_INPUTS,
    FETCHED_ROW,
};

/* The columns of a plan's confirm_sql. */
enum {
    CONFIRMED_PLACE,
    CONFIRMED_COLUMNS,
};

static const char *fetch_statement(struct lookup *lookup, struct pg *pg, const char *source, struct error *error)
{
    if (!json_object_get(lookup->fetch_sql, source)) {
        AUTO_FREE char *definition = json_text(lookup->definition.json);
        AUTO_JSON json_t *statements = rows_json(pg, error, "select outdex.reading_statements($1)", definition);

        if (member_text(statements, "problem"))
            explanation_fail(member_text(statements, "problem"), ERROR_ANSWER_IS_NO, error);
        member_set_text(lookup->fetch_sql, source, member_text(statements, "fetch"));
    }
    return member_text(lookup->fetch_sql, source);
}

/* Returns a row for each key. If they do not all fit in `most_bytes`, returns only the first rows. */
static json_t *read_shard(struct lookup *lookup, const char *source, const json_t *keys, size_t most_bytes,
                          struct error *error)
{
    struct pg *pg = databases_source(lookup->databases, source, error);
    const char *statement = pg ? fetch_statement(lookup, pg, source, error) : NULL;
    AUTO_FREE char *list = json_text(keys);
    bool is_cut = false;
    json_t *rows = statement ? rows_read_some(pg, PG_STATEMENT(statement, list), most_bytes, &is_cut, error) : NULL;

    if (pg && !rows)
        error_record_attempt(error, "fetching from source %s", source);
    return rows;
}

/* Returns the entries' rows in the same order, stopping at the first row that did not fit in memory. */
static json_t *read_shards(struct lookup *lookup, const json_t *entries, struct error *error)
{
    AUTO_JSON json_t *keys_by_source = json_object();
    AUTO_JSON json_t *rows_by_source = json_object();
    AUTO_FREE size_t *places = allocate(json_array_size(entries) + 1, sizeof *places);

    each_item (entry, entries) {
        const char *source = cell_text(entry, ENTRY_SOURCE);

        if (!json_object_get(keys_by_source, source))
            json_object_set_new(keys_by_source, source, json_array());
        places[entry_at] = json_array_size(json_object_get(keys_by_source, source));
        json_array_append(json_object_get(keys_by_source, source), json_array_get(entry, ENTRY_KEY));
    }
    each_member (source, keys, keys_by_source) {
        json_t *rows = read_shard(lookup, source, keys, ROWS_MOST_BYTES / json_object_size(keys_by_source), error);

        if (!rows)
            return NULL;
        json_object_set_new(rows_by_source, source, rows);
    }

    json_t *ordered = json_array();
    each_item (entry, entries) {
        json_t *row = json_array_get(json_object_get(rows_by_source, cell_text(entry, ENTRY_SOURCE)), places[entry_at]);

        if (!row)
            break;
        json_array_append(ordered, row);
    }
    return ordered;
}

static char *column_as_list(const json_t *rows, size_t column)
{
    AUTO_JSON json_t *list = json_array();

    each_item (row, rows)
        json_array_append(list, json_array_get(row, column));
    return json_text(list);
}

json_t *fetch_rows(struct lookup *lookup, json_t *entries, struct error *error)
{
    AUTO_JSON json_t *rows = read_shards(lookup, entries, error);

    if (!rows)
        return NULL;
    while (json_array_size(entries) > json_array_size(rows))
        json_array_remove(entries, json_array_size(entries) - 1);

    AUTO_FREE char *inputs = column_as_list(rows, FETCHED_INPUTS);
    AUTO_FREE char *claims = column_as_list(entries, ENTRY_CLAIM);
    AUTO_JSON json_t *confirmed = rows_query(lookup->planner, error, lookup->plan.confirm_sql, inputs, claims);
    if (!confirmed) {
        error_record_attempt(error, "working out the fetched rows' entries");
        return NULL;
    }

    json_t *kept = json_array();
    each_item (line, confirmed) {
        size_t place = (size_t)cell_integer(line, CONFIRMED_PLACE);
        json_t *entry = json_array_get(entries, place);

        for (size_t column = CONFIRMED_COLUMNS; column < json_array_size(line); column++)
            json_array_set(entry, ENTRY_COLUMNS + column - CONFIRMED_COLUMNS, json_array_get(line, column));
        json_array_append_new(entry, json_loads(cell_text(json_array_get(rows, place), FETCHED_ROW), 0, NULL));
        json_array_append(kept, entry);
    }
    return kept;
}
