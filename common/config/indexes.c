#include "common/config/indexes.h"

#include "common/config/endpoints.h"
#include "common/config/exports.h"
#include "common/config/sql.h"
#include "common/config/values.h"

#include <ctype.h>
#include <strings.h>

enum {
    MAX_IDENTIFIER_BYTES = 63, /* the first three are PostgreSQL's limits */
    MAX_KEY_COLUMNS = 32,
    MAX_COLUMNS = 1600,
    MAX_EXPRESSIONS = 100,
    MAX_WATCHES = 99,
    MAX_HASH_PARTITIONS = 1024,
    MAX_READERS = 100,
    MAX_FURTHER_INDEXES = 32,
    MAX_EXCLUDED_SCHEMAS = 1000,
};

bool check_new_identifier(const char *name, int line, struct error *error)
{
    size_t part_bytes = 0;
    bool quoted = false;

    for (const char *at = name; *at; at++) {
        if (*at == '"' && !(quoted && at[1] == '"')) {
            quoted = !quoted;
            continue;
        }
        at += *at == '"';
        part_bytes = *at == '.' && !quoted ? 0 : part_bytes + 1;
        if (part_bytes > MAX_IDENTIFIER_BYTES)
            return mistake(error, line, "Shorten it.", "the name `%s` is longer than PostgreSQL's limit of %d bytes",
                           mistake_safe_name(name), MAX_IDENTIFIER_BYTES);
    }
    return true;
}

/* If `text` ends with whitespace and then `word`, shortens `*length` to exclude both, and returns true. */
static bool take_last_word(const char *text, size_t *length, const char *word)
{
    size_t start = *length - strlen(word);

    if (*length <= strlen(word) || strncasecmp(text + start, word, strlen(word)) != 0)
        return false;
    size_t end = start;
    while (end && isspace((unsigned char)text[end - 1]))
        end--;
    if (end == start || !end)
        return false;
    *length = end;
    return true;
}

static bool read_key_column(const struct setting *setting, const struct node *node, json_t **value, struct error *error)
{
    AUTO_JSON json_t *written = NULL;

    if (!read_name(setting, node, &written, error))
        return false;
    const char *text = json_string_value(written);
    size_t length = strlen(text);
    if (take_last_word(text, &length, "nulls first") || take_last_word(text, &length, "nulls last"))
        return mistake(error, node->line, "Remove it. NULLs come last, or first after `desc`.",
                       "a key cannot choose where NULLs sort");
    bool descending = take_last_word(text, &length, "desc");
    if (!descending)
        take_last_word(text, &length, "asc");
    *value = json_pack("{ss% sb}", "name", text, length, "descending", descending);
    return true;
}

static const struct setting list_item = {.read = read_name, .example = "[first, second]"};
static const struct setting key_column = {.read = read_key_column, .example = "[town, created_at desc]"};
static const struct setting expression = {"sql", read_sql, .example = "lower(email)"};
static const struct setting watch_query = {"sql", read_sql, .example = "select changed.film_id"};
static const struct setting further_index = {.read = read_sql, .example = "[\"using gin (email gin_trgm_ops)\"]"};
static const struct setting new_name = {"to", read_name, .example = "address"};

/* clang-format off */
static const struct setting index_settings[] = {
    {"table", read_name, .required = true, .example = "customers"},
    {"key", read_list, .required = true, .each = &key_column, .least = 1, .most = MAX_KEY_COLUMNS,
     .example = "[town, last_name]"},
    {"include", read_list_or_all, "", .each = &list_item, .most = MAX_COLUMNS, .example = "[email, phone]"},
    {"unique", read_boolean, "false", .example = "true"},
    {"where", read_sql, .example = "deleted_at is null"},
    {"compute", read_map, "", .each = &expression, .check_name = check_new_identifier, .most = MAX_EXPRESSIONS,
     .example = "{login: lower(email)}"},
    {"hash_partitions", read_integer, .least = 1, .most = MAX_HASH_PARTITIONS, .example = "8"},
    {"stores", read_list, .each = &list_item, .least = 1, .most = MAX_STORES, .example = "[main]"},
    {"readers", read_list, "", .each = &list_item, .most = MAX_READERS, .example = "[web, oncall]"},
    {"also_index", read_list, .each = &further_index, .most = MAX_FURTHER_INDEXES,
     .example = "[\"using gin (email gin_trgm_ops)\"]"},
    {"export", read_section, .fields = index_export_settings, .example = "{to: cloud, table: FilmsByActor}"},
    {0},
};

static const struct setting table_settings[] = {
    {"sources", read_list_or_all, "all", .each = &list_item, .least = 1, .most = MAX_SOURCES, .example = "[eu, us]"},
    {"identity", read_list, .each = &list_item, .least = 1, .most = MAX_KEY_COLUMNS, .example = "[film_id]"},
    {"carry", read_list_or_all, "", .each = &list_item, .most = MAX_COLUMNS, .example = "[title, description]"},
    {"derive", read_map, "", .each = &expression, .check_name = check_new_identifier, .most = MAX_EXPRESSIONS,
     .example = "{country: (select name from country where id = city.country_id)}"},
    {"watch", read_map, "", .each = &watch_query, .most = MAX_WATCHES,
     .example = "{film_actor: select changed.film_id}"},
    {"renamed", read_map, .each = &new_name, .check_name = check_new_identifier, .most = MAX_COLUMNS,
     .example = "{email: address}"},
    {"exclude_schemas", read_list, .each = &list_item, .most = MAX_EXCLUDED_SCHEMAS, .example = "[public, \"*_bak\"]"},
    {0},
};
/* clang-format on */

const struct setting index_section = {
    .read = read_section, .fields = index_settings, .example = "{table: customers, key: [town]}"};
const struct setting table_section = {
    .read = read_section, .fields = table_settings, .example = "{identity: [film_id]}"};
