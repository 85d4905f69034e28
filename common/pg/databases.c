#include "common/pg/databases.h"

#include "common/embedded.h"
#include "common/json.h"

#include <strings.h>

struct fleet fleet_of(const struct config *config, const char *purpose)
{
    return (struct fleet){config, purpose, allocate(config->source_count + config->store_count, sizeof(void *))};
}

void fleet_finish(struct fleet *fleet)
{
    for (size_t i = 0; i < fleet->config->source_count + fleet->config->store_count; i++)
        pg_close(fleet->connections[i]);
    free(fleet->connections);
}

static struct pg *reach(struct fleet *fleet, enum role role, const char *name, struct error *error)
{
    const struct config *config = fleet->config;
    const struct endpoint *endpoint = role == ROLE_SOURCE ? config_source(config, name) : config_store(config, name);

    if (!endpoint) {
        error_record(error, ERROR_USAGE, "%s %s is not in the file", role_name(role), name);
        error_record_remedy(error, "Add it, or retire it with `outdex apply --prune`");
        return NULL;
    }
    struct pg **slot = role == ROLE_SOURCE ? &fleet->connections[endpoint - config->sources]
                                           : &fleet->connections[config->source_count] + (endpoint - config->stores);
    if (!*slot)
        *slot = schema_open(role, endpoint, fleet->purpose, error);
    return *slot;
}

struct pg *fleet_source(struct fleet *fleet, const char *name, struct error *error)
{
    return reach(fleet, ROLE_SOURCE, name, error);
}

struct pg *fleet_store(struct fleet *fleet, const char *name, struct error *error)
{
    return reach(fleet, ROLE_STORE, name, error);
}

static bool may_hold(const struct config *config, const char *store, const json_t *names)
{
    each_item (name, names) {
        bool is_elsewhere = false;

        each_item (index, config->indexes)
            if (text_equal(member_text(index, "name"), json_string_value(name)))
                is_elsewhere = !list_has(json_object_get(index, "stores"), store);
        if (!is_elsewhere)
            return true;
    }
    return json_array_size(names) == 0;
}

static bool gather(struct fleet *fleet, const char *store, json_t *indexes, struct error *error)
{
    struct pg *pg = fleet_store(fleet, store, error);
    AUTO_JSON json_t *held = pg ? pg_json(pg, error, embedded_text("sql/queries/applied_indexes.sql")) : NULL;

    each_member (name, index, held) {
        if (!json_object_get(indexes, name)) {
            json_object_set_new(index, "stores", json_array());
            json_object_set(indexes, name, index);
        }
        json_array_append_new(json_object_get(json_object_get(indexes, name), "stores"), json_string(store));
    }
    return held != NULL;
}

static const char *find_name(const json_t *indexes, const char *written)
{
    const char *match = NULL;
    int matches = 0;

    each_member (name, index, indexes)
        if (strcasecmp(name, written) == 0) {
            match = name;
            matches++;
        }
    if (json_object_get(indexes, written))
        return written;
    return matches == 1 ? match : NULL;
}

static void refuse_name(const json_t *indexes, const char *written, struct error *error)
{
    AUTO_BUFFER struct buffer known = {0};

    each_member (name, index, indexes)
        buffer_printf(&known, "%s%s", known.length ? ", " : "", name);
    error_record(error, ERROR_USAGE, "there is no index \"%s\"", written);
    error_record_remedy(error, "If it is new, run `outdex apply`. The indexes are: %s",
                        known.data ? known.data : "none");
}

json_t *fleet_indexes(struct fleet *fleet, const json_t *names, struct error *error)
{
    AUTO_JSON json_t *all = json_object();
    AUTO_JSON json_t *chosen = json_object();

    for (size_t i = 0; i < fleet->config->store_count; i++) {
        const char *store = fleet->config->stores[i].name;

        if (may_hold(fleet->config, store, names) && !gather(fleet, store, all, error))
            return NULL;
    }
    each_item (written, names) {
        const char *name = find_name(all, json_string_value(written));

        if (!name) {
            refuse_name(all, json_string_value(written), error);
            return NULL;
        }
        json_object_set(chosen, name, json_object_get(all, name));
    }
    return json_incref(json_array_size(names) ? chosen : all);
}
