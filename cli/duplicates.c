/* outdex duplicates: lists the rows that share a key of a unique index. */
#include "cli/command.h"
#include "cli/table.h"
#include "common/pg/databases.h"
#include "common/pg/rows.h"

struct listing {
    bool as_json;
    const char *index;
    struct table table;
    int64_t rows;
};

/* Formats {name: text} as "name=text, name=text". */
static json_t *pairs_cell(json_t *columns)
{
    AUTO_BUFFER struct buffer cell = {0};

    each_member (name, text, columns)
        buffer_printf(&cell, "%s%s=%s", cell.length ? ", " : "", name, json_string_value(text));
    return json_string(cell.data);
}

static void print_row(void *context, const PGresult *result)
{
    struct listing *listing = context;
    AUTO_JSON json_t *row = json_loads(pg_value(result).data, 0, NULL);
    AUTO_JSON json_t *line = json_pack("{ss}", "index", listing->index);

    listing->rows++;
    json_object_update(line, row);
    if (listing->as_json)
        print_json_line(line);
    else
        table_add(&listing->table, json_pack("[soso]", listing->index, pairs_cell(json_object_get(row, "key")),
                                             member_text(row, "source"), pairs_cell(json_object_get(row, "identity"))));
}

/* A role that may run the daemon first has the latest changes looked at, so that it lists all that `outdex wait` has
 * waited for. */
static bool look_at_notes(struct pg *pg, const char *index, struct error *error)
{
    AUTO_JSON json_t *may_look =
        pg_json(pg, error, "select to_json(has_function_privilege('outdex.find_duplicates(int)', 'execute'))");

    if (!json_is_true(may_look))
        return may_look != NULL;
    AUTO_JSON json_t *done =
        rows_json(pg, error, "select null from outdex.live_build($1), outdex.find_duplicates(id)", index);
    return done != NULL;
}

static bool list_in_store(struct pg *pg, struct listing *listing, struct error *error)
{
    pg_set_deadline(pg, PG_BULK_SECONDS);
    if (!look_at_notes(pg, listing->index, error))
        return false;
    AUTO_JSON json_t *query = rows_json(pg, error, "select to_json(outdex.duplicates_query($1))", listing->index);
    if (!json_is_string(query))
        return query != NULL; /* This store has yet to swap in the unique build. */
    return pg_execute_only(
        pg, &(struct pg_statement){json_string_value(query), .on_row = print_row, .context = listing}, error);
}

static bool list_index(struct databases *databases, const struct applied_index *index, struct listing *listing,
                       struct error *error)
{
    listing->index = index->name;
    each_name (store, index->stores) {
        struct pg *pg = databases_store(databases, store, error);

        if (!pg || !list_in_store(pg, listing, error))
            return error_wrap(error, "reading index %s in store %s", index->name, store);
    }
    return true;
}

static bool duplicates(const struct invocation *invocation, struct error *error)
{
    AUTO_DATABASES struct databases databases = databases_of(invocation->config, "duplicates");
    AUTO_INDEXES struct applied_indexes indexes = {0};

    if (!databases_indexes(&databases, invocation->arguments, &indexes, error))
        return false;
    each (index, indexes)
        if (invocation->arguments.count && !index->definition.is_unique) {
            error_record(error, ERROR_USAGE, "index %s is not unique", index->name);
            return error_remedy(error, "Give it `unique: true` in the file, and run `outdex apply` and `outdex wait`");
        }

    struct listing listing = {flag_is_set(invocation, "json"),
                              .table = table_of(json_pack("[ssss]", "INDEX", "KEY", "SOURCE", "ROW"))};
    bool succeeded = true;

    each (index, indexes)
        succeeded = succeeded && (!index->definition.is_unique || list_index(&databases, index, &listing, error));
    table_finish(&listing.table);
    if (succeeded && !listing.rows && !listing.as_json)
        puts("no duplicates");
    return succeeded && (!listing.rows || error_set(error, ERROR_ANSWER_IS_NO, "%s", ""));
}

const struct command duplicates_command = {
    .name = "duplicates",
    .arguments = "[INDEX...]",
    .summary = "List the rows that share a key of a unique index",
    .flags = (const struct flag[]){JSON_FLAG, {0}},
    .run = duplicates,
};
