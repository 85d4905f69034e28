#include "cli/apply/steps.h"

#include "cli/apply/access.h"
#include "cli/apply/capture.h"
#include "cli/apply/enums.h"
#include "cli/apply/erasure.h"
#include "cli/apply/exports.h"
#include "cli/apply/further_indexes.h"
#include "cli/apply/lineage.h"

/* Adds a step that handles one tenant in each transaction, since a single transaction could not lock thousands of
 * tables. A dry run leaves this step out. */
static void add_tenant_steps(const struct plan *plan, struct plan_database *source, const char *sql,
                             const struct plan_table *table)
{
    if (table->definition.has_tenants && !plan->is_dry_run)
        list_add(source->steps,
                 (struct step){sql, "table", table->name, {text_copy(table->name)}, .is_repeated = true});
}

static bool require_prune(struct plan *plan, const char *kind, const char *name, const char *index, struct error *error)
{
    if (plan->prune)
        return true;
    error_record(error, ERROR_USAGE, "the file takes %s %s away from index %s", kind, name, index);
    error_record_remedy(error, "Run `outdex apply --prune` to delete its entries, or put it back");
    return plan_keep_mistake(plan, error);
}

static bool retire_sources(struct plan *plan, struct plan_database *store, const struct plan_index *wanted,
                           struct error *error)
{
    const struct plan_index *applied = plan_indexes_find(store->applied_indexes, wanted->name);

    if (!applied)
        return true;
    each_name (source, applied->sources) {
        if (names_have(wanted->sources, source))
            continue;
        if (!require_prune(plan, "source", source, wanted->name, error))
            return false;
        plan_add_step(store, "select outdex.retire_source($1, $2)", "index", wanted->name, text_copy(source));
        if (!config_source(plan->config, source))
            plan_warn(plan, json_sprintf("if source %s still exists, its outbox keeps growing until you run `outdex "
                                         "uninstall --source %s` with a file that has it",
                                         source, source));
    }
    return true;
}

/* The store gets each source's current version, because the index is ready only once it has caught up to those. */
static void define_index(const struct plan *plan, struct plan_database *store, const struct plan_index *index)
{
    AUTO_JSON json_t *times = json_object();

    each (source, plan->databases)
        if (source->role == ROLE_SOURCE && names_have(index->sources, source->endpoint->name))
            json_object_set_new(times, source->endpoint->name, json_integer(source->now));
    list_add(store->steps, (struct step){"select outdex.define_index($1, $2)", "index", index->name,
                                         .parameters = {json_text(index->definition.json), json_text(times)}});
}

static bool add_store_steps(struct plan *plan, struct plan_database *store, struct error *error)
{
    each (index, store->applied_indexes) {
        const char *name = index->name;

        if (plan_indexes_find(store->wanted_indexes, name))
            continue;
        if (plan_indexes_find(plan->indexes, name) && !require_prune(plan, "store", store->endpoint->name, name, error))
            return false;
        if (plan->prune)
            plan_add_step(store, "select outdex.drop_index($1)", "index", name, NULL);
        else
            plan_warn(plan, json_sprintf("index %s is not in the file; it is kept until `outdex apply --prune`", name));
    }
    each (index, store->wanted_indexes) {
        if (!retire_sources(plan, store, index, error))
            return false;
        further_indexes_declare(plan, store, index);
        define_index(plan, store, index);
        const struct index_config *written = config_index(plan->config, index->name);
        if (written->export.to || member_text(json_object_get(store->applied_json, index->name), "export_owner"))
            plan_add_step(store, "select outdex.define_export($1, $2)", "index", index->name,
                          export_definition(plan, written));
    }
    return access_add_steps(plan, store, error) && enums_add_steps(plan, store, error);
}

/* A slot that serves no table would only make the server keep WAL. */
static bool wants_wal(const struct plan *plan, const struct plan_database *source)
{
    bool has_tables = source->wanted_tables.count > 0;

    each (table, source->applied_tables)
        has_tables = has_tables || erasure_table_is_read(plan, source->endpoint->name, table->name);
    return plan->config->captures_wal && has_tables;
}

static void add_source_steps(struct plan *plan, struct plan_database *source)
{
    capture_add_first_steps(plan, source, wants_wal(plan, source));
    each (table, source->wanted_tables) {
        erasure_define_table(plan, source, table);
        add_tenant_steps(plan, source, "select outdex.follow_tenants_of($1)", table);
    }
    each (table, source->applied_tables) {
        const char *topic = table->definition.topic;

        if (plan_tables_find(source->wanted_tables, table->name))
            continue;
        if (!erasure_table_is_read(plan, source->endpoint->name, table->name)) {
            add_tenant_steps(plan, source, "select outdex.shed_tenants($1)", table);
            plan_add_step(source, "select outdex.drop_table($1)", "table", table->name, NULL);
            erasure_give_up_topic(plan, topic);
            continue;
        }
        erasure_keep_table(plan, source, table);
        plan_add_step(source, "select outdex.switch_capture($1)", "table", table->name, NULL);
        add_tenant_steps(plan, source, "select outdex.follow_tenants_of($1)", table);
        if (topic && !plan_find_topic(plan, topic))
            list_add(plan->topics, (struct plan_topic){.name = text_copy(topic)});
    }
    capture_add_last_steps(source, wants_wal(plan, source));
}

bool steps_plan(struct plan *plan, struct error *error)
{
    size_t unused = 0;

    each (database, plan->databases)
        if (database->role == ROLE_SOURCE)
            add_source_steps(plan, database);
        else if (!add_store_steps(plan, database, error))
            return false;
    each (database, plan->databases)
        lineage_add_step(plan, database);
    erasure_give_up_orphaned_topics(plan);

    /* A topic that one source gives up may still be used by another. */
    each_name (topic, plan->unused_topics)
        if (!plan_find_topic(plan, topic))
            plan->unused_topics.items[unused++] = topic;
    plan->unused_topics.count = unused;
    return true;
}
