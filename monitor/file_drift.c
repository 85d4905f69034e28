/* Compares the file's indexes with the stores' definitions, as far as that needs no catalog. `apply --dry-run` is the
 * full comparison. */
#include "monitor/health_private.h"

#include <strings.h>

static const char apply_remedy[] = "See what would change with `outdex apply --dry-run`, then run `outdex apply`";

/* Whether a name as the file writes it, perhaps in quotes or another case, may stand for a resolved one. */
static bool may_name(const char *written, const char *resolved)
{
    AUTO_BUFFER struct buffer plain = {0};

    for (const char *at = written; *at; at++)
        if (*at != '"' || (at > written && at[1] == '"' && at++))
            buffer_append(&plain, at, 1);
    return plain.data && resolved && strcasecmp(plain.data, resolved) == 0;
}

static bool same_member(const json_t *one, const json_t *other, const char *name)
{
    const json_t *first = json_object_get(one, name), *second = json_object_get(other, name);

    return json_equal(first ? first : json_null(), second ? second : json_null());
}

/* For the lists `key` and `compute`, whose entries have a name and one more setting. */
static bool same_entries(const json_t *index, const json_t *definition, const char *list, const char *setting)
{
    const json_t *written = json_object_get(index, list), *applied = json_object_get(definition, list);

    for (size_t i = 0; i < json_array_size(written); i++) {
        const json_t *entry = json_array_get(written, i), *twin = json_array_get(applied, i);

        if (!may_name(member_text(entry, "name"), member_text(twin, "name")) || !same_member(entry, twin, setting))
            return false;
    }
    return json_array_size(written) == json_array_size(applied);
}

static bool includes_all_named(const json_t *index, const json_t *definition)
{
    each_item (written, json_object_get(index, "include")) {
        bool is_held = false;

        each_item (column, json_object_get(definition, "columns"))
            is_held = is_held || may_name(json_string_value(written), member_text(column, "name"));
        if (!is_held)
            return false;
    }
    return true;
}

/* NULL if none is seen to differ. */
static const char *differing_setting(const json_t *index, const json_t *definition)
{
    if (!same_entries(index, definition, "key", "descending"))
        return "key";
    if (!same_entries(index, definition, "compute", "sql"))
        return "compute";
    if (!includes_all_named(index, definition))
        return "include";
    if (!same_member(index, definition, "where"))
        return "where";
    return same_member(index, definition, "hash_partitions") ? NULL : "hash_partitions";
}

static void compare_index(json_t *health, const json_t *index, const struct config *config,
                          const struct reading *readings)
{
    const char *name = member_text(index, "name");
    struct problem problem = {PROBLEM_NOT_APPLIED, "index", name, .remedy = apply_remedy};
    json_t *indexes = json_object_get(health, "indexes");

    if (!json_object_get(indexes, name))
        json_object_set_new(indexes, name, health_unknown_index(json_object_get(index, "stores")));
    each_item (store_name, json_object_get(index, "stores")) {
        const struct reading *store = store_reading(config, readings, json_string_value(store_name));
        const json_t *definition = json_object_get(json_object_get(store->report, name), "definition");

        if (definition && differing_setting(index, definition)) {
            health_add_problem(health, problem, "has another `%s` in the file than was applied",
                               differing_setting(index, definition));
            return;
        }
        if (!definition && reading_is_current(store))
            health_add_problem(health, problem, "is in the file, but not in store %s", json_string_value(store_name));
    }
}

static void find_leftovers(json_t *health, const char *name, const json_t *applied, const struct config *config)
{
    struct problem problem = {PROBLEM_NOT_APPLIED, "index", name,
                              .remedy = "Put it back in the file, or remove it with `outdex apply --prune`"};
    bool is_in_file = false;

    each_item (index, config->indexes)
        is_in_file = is_in_file || text_equal(member_text(index, "name"), name);
    if (!is_in_file) {
        health_add_problem(health, problem, "was applied, but is not in the file");
        return;
    }
    each_member (source, feed, json_object_get(applied, "sources"))
        if (!config_source(config, source))
            health_add_problem(health, problem, "is fed by source %s, which is not in the file", source);
    each_item (store, json_object_get(applied, "stores"))
        if (!config_store(config, json_string_value(store)))
            health_add_problem(health, problem, "is kept in store %s, which is not in the file",
                               json_string_value(store));
}

void health_compare_file(json_t *health, const struct config *config, const struct reading *readings)
{
    each_member (name, applied, json_object_get(health, "indexes"))
        find_leftovers(health, name, applied, config);
    each_item (index, config->indexes)
        compare_index(health, index, config, readings);
}
