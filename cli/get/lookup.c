/* Each page is a short statement of its own in each store, so a slow reader of the output holds no snapshot. */
#include "cli/get/get.h"
#include "common/pg/rows.h"

#include <strings.h>

static json_t *read_state(struct pg *pg, const char *store, const char *name, struct error *error)
{
    json_t *state = pg ? gather_json(pg, error, "select outdex.lookup_state($1)", name) : NULL;

    if (pg && !state)
        error_record_attempt(error, "store %s", store);
    return state;
}

/* Those that the file gives to the index come first. The others matter while the file is not applied yet. */
static json_t *stores_to_try(const struct config *config, const char *name)
{
    json_t *stores = json_array();

    each_item (index, config->indexes)
        if (strcasecmp(member_text(index, "name"), name) == 0)
            json_array_extend(stores, json_object_get(index, "stores"));
    for (size_t i = 0; i < config->store_count; i++)
        if (!list_has(stores, config->stores[i].name))
            json_array_append_new(stores, json_string(config->stores[i].name));
    return stores;
}

bool lookup_init(struct lookup *lookup, struct fleet *fleet, const char *name, json_t *request, struct error *error)
{
    AUTO_JSON json_t *stores = stores_to_try(fleet->config, name);
    bool all_answered = true;
    struct error later;

    *lookup = (struct lookup){.fleet = fleet, .request = request, .readers = json_object(), .incomplete = json_array()};
    each_item (store, stores) {
        lookup->guide = fleet_store(fleet, json_string_value(store), all_answered ? error : &later);
        lookup->index = read_state(lookup->guide, json_string_value(store), name, all_answered ? error : &later);
        if (json_is_object(lookup->index))
            return true;
        all_answered &= lookup->index != NULL;
    }
    if (!all_answered)
        return false;

    /* This words the refusal, with the names that there are. */
    AUTO_JSON json_t *names = json_pack("[s]", name);
    AUTO_JSON json_t *just_made = fleet_indexes(fleet, names, error);
    return just_made && error_set(error, ERROR_ANSWER_IS_NO, "index %s is still being built", name);
}

void lookup_finish(struct lookup *lookup)
{
    json_decref(lookup->index);
    json_decref(lookup->request);
    json_decref(lookup->plan);
    json_decref(lookup->readers);
    json_decref(lookup->incomplete);
}

static bool check_state(struct lookup *lookup, const char *store, const json_t *state, struct error *error)
{
    const char *name = member_text(lookup->index, "name"), *problem = member_text(state, "problem");

    if (!text_equal(member_text(state, "shape"), member_text(lookup->index, "shape"))) {
        error_record(error, ERROR_ANSWER_IS_NO, "index %s is being redefined, and store %s has another form of it",
                     name, store);
        return error_remedy(error, "Add --fresh to wait until that is over");
    }
    if (!member_flag(state, "built")) {
        error_record(error, ERROR_ANSWER_IS_NO, "index %s is still being built in store %s", name, store);
        return error_remedy(error, "Add --fresh to wait for it. It needs `outdex run` to be running");
    }
    if ((problem || !member_flag(state, "complete")) && !list_has(lookup->incomplete, store)) {
        fprintf(stderr, "warning: index %s is %s in store %s, so entries may be missing; see `outdex status`\n", name,
                problem ? "invalid" : "loading a source", store);
        json_array_append_new(lookup->incomplete, json_string(store));
    }
    return true;
}

/* The state is read after the entries, so that a swap in between cannot go unnoticed. It also explains a failure. */
static json_t *read_store(struct lookup *lookup, const char *store, int64_t size, bool *has_more, struct error *error)
{
    size_t share = GATHER_BYTES / json_array_size(json_object_get(lookup->plan, "stores"));
    const char *name = member_text(lookup->index, "name");
    struct pg *pg = fleet_store(lookup->fleet, store, error);
    struct error failure;

    if (!pg)
        return NULL;
    AUTO_JSON json_t *entries =
        gather_some(pg, PG_STATEMENT(member_text(lookup->plan, "page"), PG_INTEGER(size)), share, has_more, &failure);
    AUTO_JSON json_t *state = read_state(pg, store, name, error);
    if (state && !check_state(lookup, store, state, error))
        return NULL;
    if (!entries) {
        *error = failure;
        error_record_attempt(error, "store %s", store);
    }
    *has_more |= (int64_t)json_array_size(entries) == size;
    return state ? json_incref(entries) : NULL;
}

/* Only PostgreSQL knows the order. The result ends where a store that has more ran out: see `is_edge`. */
static json_t *merge(struct lookup *lookup, const json_t *entries, const bool *is_edge, struct error *error)
{
    AUTO_BUFFER struct buffer positions = {0};

    each_item (entry, entries)
        buffer_printf(&positions, "%c%s", entry_at ? ',' : '[', cell_text(entry, ENTRY_POSITION));
    buffer_printf(&positions, "]");

    AUTO_JSON json_t *order = gather_rows(lookup->guide, error, member_text(lookup->plan, "merge"), positions.data);
    json_t *merged = order ? json_array() : NULL;
    each_item (line, order) {
        size_t place = (size_t)cell_integer(line, 0);

        json_array_append(merged, json_array_get(entries, place));
        if (is_edge[place])
            break;
    }
    return merged;
}

static bool plan_page(struct lookup *lookup, struct error *error)
{
    AUTO_FREE char *definition = json_text(json_object_get(lookup->index, "definition"));
    AUTO_FREE char *request = json_text(lookup->request);

    json_decref(lookup->plan);
    lookup->plan = gather_json(lookup->guide, error, "select outdex.lookup_plan($1, $2)", definition, request);
    if (!lookup->plan && error_is(error, "22")) /* such as a character that the store's encoding lacks */
        error->kind = ERROR_USAGE;
    return lookup->plan != NULL;
}

json_t *lookup_page(struct lookup *lookup, int64_t size, bool *is_last, struct error *error)
{
    if (!plan_page(lookup, error))
        return NULL;

    const json_t *stores = json_object_get(lookup->plan, "stores");
    AUTO_FREE bool *is_edge = allocate(json_array_size(stores) * (size_t)size, sizeof *is_edge);
    AUTO_JSON json_t *entries = json_array();
    size_t stores_with_entries = 0;

    *is_last = true;
    each_item (store, stores) {
        bool has_more = false;
        AUTO_JSON json_t *part = read_store(lookup, json_string_value(store), size, &has_more, error);

        if (!part)
            return NULL;
        json_array_extend(entries, part);
        stores_with_entries += json_array_size(part) > 0;
        if (has_more) {
            is_edge[json_array_size(entries) - 1] = true;
            *is_last = false;
        }
    }
    return stores_with_entries > 1 ? merge(lookup, entries, is_edge, error) : json_incref(entries);
}

void lookup_pass(struct lookup *lookup, const json_t *entry)
{
    json_object_set_new(lookup->request, "after", json_loads(cell_text(entry, ENTRY_POSITION), 0, NULL));
}
