#include "common/pg/databases.h"

#include "common/embedded.h"
#include "common/pg/peer_check.h"

#include <strings.h>

struct databases databases_of(const struct config *config, const char *purpose)
{
    return (struct databases){config, purpose, allocate(config->source_count + config->store_count, sizeof(void *))};
}

void databases_finish(struct databases *databases)
{
    for (size_t i = 0; i < databases->config->source_count + databases->config->store_count; i++)
        pg_close(databases->connections[i]);
    free(databases->connections);
}

static struct pg *connection_to(struct databases *databases, enum role role, const char *name, struct error *error)
{
    const struct config *config = databases->config;
    const struct endpoint *endpoint = role == ROLE_SOURCE ? config_source(config, name) : config_store(config, name);

    if (!endpoint) {
        error_record(error, ERROR_USAGE, "%s %s is not in the file", role_name(role), name);
        error_record_remedy(error, "Add it, or retire it with `outdex apply --prune`");
        return NULL;
    }
    struct pg **slot = role == ROLE_SOURCE
                           ? &databases->connections[endpoint - config->sources]
                           : &databases->connections[config->source_count] + (endpoint - config->stores);
    if (!*slot)
        *slot = peer_check_open(config, role, endpoint, databases->purpose, error);
    return *slot;
}

struct pg *databases_source(struct databases *databases, const char *name, struct error *error)
{
    return connection_to(databases, ROLE_SOURCE, name, error);
}

struct pg *databases_store(struct databases *databases, const char *name, struct error *error)
{
    return connection_to(databases, ROLE_STORE, name, error);
}

/* Whether the store may hold one of the named indexes. An index that is not in the file could be in any store. */
static bool may_hold(const struct config *config, const char *store, struct names names)
{
    each_name (name, names) {
        const struct index_config *index = config_index(config, name);

        if (!index || names_have(index->stores, store))
            return true;
    }
    return names.count == 0;
}

static struct applied_index *find_exactly(struct applied_indexes indexes, const char *name)
{
    each (index, indexes)
        if (text_equal(index->name, name))
            return index;
    return NULL;
}

static struct applied_index *add_once(struct applied_indexes *indexes, const char *name, json_t *json)
{
    if (find_exactly(*indexes, name))
        return find_exactly(*indexes, name);
    return list_add(*indexes, (struct applied_index){text_copy(name), json_incref(json),
                                                     index_definition_decode(json_object_get(json, "definition")),
                                                     names_decode(json_object_get(json, "sources")),
                                                     .has_export = member_text(json, "export_owner") != NULL,
                                                     .dead_letters = -1});
}

static bool read_store(struct databases *databases, const char *store, struct applied_indexes *all, struct error *error)
{
    struct pg *pg = databases_store(databases, store, error);
    AUTO_JSON json_t *held = pg ? pg_json(pg, error, embedded_text("sql/queries/applied_indexes.sql")) : NULL;

    each_member (name, index, held) {
        struct names *stores = &add_once(all, name, index)->stores;

        names_include(stores, store);
        if (text_equal(store, member_text(index, "first_store"))) {
            stores->items[stores->count - 1] = stores->items[0];
            stores->items[0] = store;
        }
    }
    return held != NULL;
}

/* Finds the index with exactly that name, or else the only index that matches when case is ignored. */
static const struct applied_index *find_as_written(struct applied_indexes all, const char *written, struct error *error)
{
    AUTO_BUFFER struct buffer known = {0};
    const struct applied_index *match = NULL;
    int matches = 0;

    if (find_exactly(all, written))
        return find_exactly(all, written);
    each (index, all) {
        buffer_printf(&known, "%s%s", known.length ? ", " : "", index->name);
        if (strcasecmp(index->name, written) == 0) {
            match = index;
            matches++;
        }
    }
    if (matches == 1)
        return match;
    error_record(error, ERROR_USAGE, "there is no index \"%s\"", written);
    error_record_remedy(error, "If it is new, run `outdex apply`. The indexes are: %s",
                        known.data ? known.data : "none");
    return NULL;
}

bool databases_indexes(struct databases *databases, struct names names, struct applied_indexes *indexes,
                       struct error *error)
{
    const struct config *config = databases->config;
    AUTO_INDEXES struct applied_indexes all = {0};

    for (const struct endpoint *store = config->stores; store < config->stores + config->store_count; store++)
        if (may_hold(config, store->name, names) &&
            !read_store(databases, store->name, names.count ? &all : indexes, error))
            return false;
    each_name (written, names) {
        const struct applied_index *found = find_as_written(all, written, error);

        if (!found)
            return false;
        each_name (store, found->stores)
            names_include(&add_once(indexes, found->name, found->json)->stores, store);
    }
    return true;
}

void applied_indexes_finish(struct applied_indexes *indexes)
{
    each (index, *indexes) {
        free(index->name);
        free(index->left_out);
        json_decref(index->json);
        index_definition_finish(&index->definition);
        names_finish(&index->sources);
        names_finish(&index->stores);
    }
    free(indexes->items);
    *indexes = (struct applied_indexes){0};
}
