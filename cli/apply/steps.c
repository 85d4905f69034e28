#include "cli/apply/plan.h"

#include "common/json.h"

static void add_step(struct site *site, const char *sql, const char *kind, const char *name, const char *first,
                     const char *second)
{
    json_array_append_new(site->steps, json_pack("[s o s s*]", sql, json_sprintf("%s %s", kind, name), first, second));
}

static bool needs_prune(const struct plan *plan, const char *kind, const char *name, const char *index,
                        struct error *error)
{
    if (plan->prune)
        return true;
    error_record(error, ERROR_USAGE, "the file takes %s %s away from index %s", kind, name, index);
    return error_remedy(error, "Run `outdex apply --prune` to delete its entries, or put it back");
}

static bool retire_sources(struct plan *plan, struct site *site, const char *name, const json_t *wanted,
                           struct error *error)
{
    each_item (source, json_object_get(json_object_get(site->existing, name), "sources")) {
        const char *source_name = json_string_value(source);

        if (json_object_get(json_object_get(wanted, "sources"), source_name))
            continue;
        if (!needs_prune(plan, "source", source_name, name, error))
            return false;
        add_step(site, "select outdex.retire_source($1, $2)", "index", name, name, source_name);
        if (!config_source(plan->config, source_name))
            plan_warn(plan, json_sprintf("if source %s still exists, its outbox keeps growing until you run `outdex "
                                         "uninstall --source %s` with a file that has it",
                                         source_name, source_name));
    }
    return true;
}

static bool plan_store(struct plan *plan, struct site *site, struct error *error)
{
    each_member (name, index, site->existing) {
        if (json_object_get(site->wanted, name))
            continue;
        if (json_object_get(plan->indexes, name) && !needs_prune(plan, "store", site->endpoint->name, name, error))
            return false;
        if (plan->prune)
            add_step(site, "select outdex.drop_index($1)", "index", name, name, NULL);
        else
            plan_warn(plan, json_sprintf("index %s is not in the file; it is kept until `outdex apply --prune`", name));
    }
    each_member (name, index, site->wanted) {
        AUTO_FREE char *definition = json_text(json_object_get(index, "definition"));
        AUTO_FREE char *sources = json_text(json_object_get(index, "sources"));

        if (!retire_sources(plan, site, name, index, error))
            return false;
        add_step(site, "select outdex.define_index($1, $2)", "index", name, definition, sources);
    }
    return true;
}

/* An index goes on serving while it is redefined, and while it awaits --prune. Adds the columns that such indexes take
 * from a source's table, and returns whether there are any. */
static bool add_serving_needs(const struct plan *plan, const char *source, const char *table, json_t *columns)
{
    bool is_needed = false;

    each_site (store, plan)
        each_member (name, index, store->role == ROLE_STORE ? store->existing : NULL) {
            const json_t *sources = json_object_get(json_object_get(store->wanted, name), "sources");

            if (!text_equal(member_text(json_object_get(index, "definition"), "table"), table) ||
                !list_has(json_object_get(index, "sources"), source) ||
                (plan->prune && !json_object_get(sources, source)))
                continue;
            json_array_extend(columns, json_object_get(index, "needs"));
            is_needed = true;
        }
    return is_needed;
}

static void plan_source(struct plan *plan, struct site *site)
{
    each_member (table, spec, site->wanted) {
        add_serving_needs(plan, site->endpoint->name, table, json_object_get(spec, "columns"));

        AUTO_FREE char *spec_text = json_text(spec);
        add_step(site, "select outdex.define_table($1, $2)", "table", table, table, spec_text);
    }
    each_member (table, spec, site->existing) {
        const char *topic = member_text(spec, "topic");

        if (!json_object_get(site->wanted, table) && add_serving_needs(plan, site->endpoint->name, table, NULL)) {
            if (topic)
                json_object_set_new(plan->topics, topic, json_true());
        } else if (!json_object_get(site->wanted, table)) {
            add_step(site, "select outdex.drop_table($1)", "table", table, table, NULL);
            if (topic && plan->kafka && plan->prune)
                json_object_set_new(plan->unused_topics, topic, json_true());
        }
    }
}

bool plan_steps(struct plan *plan, struct error *error)
{
    each_site (site, plan)
        if (site->role == ROLE_SOURCE)
            plan_source(plan, site);
        else if (!plan_store(plan, site, error))
            return false;
    each_member (topic, unused, plan->topics)
        json_object_del(plan->unused_topics, topic);
    return true;
}
