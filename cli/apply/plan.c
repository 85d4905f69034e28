/* Has each database judge the file, in transactions that are rolled back. */
#include "cli/apply/plan.h"

#include "common/embedded.h"
#include "common/json.h"
#include "common/pg/lock_retry.h"

struct visit {
    struct plan *plan;
    struct site *site;
    json_t *report;
};

void plan_warn(struct plan *plan, json_t *warning)
{
    if (!list_has(plan->warnings, json_string_value(warning)))
        json_array_append(plan->warnings, warning);
    json_decref(warning);
}

static bool connect_site(struct site *site, struct error *error)
{
    site->wanted = json_object();
    site->steps = json_array();
    site->pg = schema_connect(site->role, site->endpoint, "apply", error);

    AUTO_JSON json_t *installed = site->pg ? schema_inspect(site->pg, site->role, site->endpoint, error) : NULL;
    site->is_installed = member_integer(installed, "version") == SCHEMA_VERSION &&
                         text_equal(member_text(installed, "routines"), embedded_routines_digest);
    return installed != NULL;
}

/* Before the first `apply`, no database has a name of its own to compare. */
static bool check_distinct(const struct plan *plan, struct error *error)
{
    AUTO_JSON json_t *seen = json_object();

    each_site (site, plan) {
        AUTO_RESULT PGresult *place =
            pg_query(site->pg, error,
                     "select concat_ws(' ', $1::text, system_identifier, pg_postmaster_start_time(), "
                     "current_database()) from pg_control_system()",
                     role_name(site->role));

        if (!place)
            return false;
        if (member_text(seen, pg_text(place, 0, 0))) {
            error_record(error, ERROR_USAGE, "%ss %s and %s are the same database", role_name(site->role),
                         member_text(seen, pg_text(place, 0, 0)), site->endpoint->name);
            error->line = site->endpoint->line;
            return error_remedy(error, "Give each its own connection string");
        }
        json_object_set_new(seen, pg_text(place, 0, 0), json_string(site->endpoint->name));
    }
    return true;
}

static bool read_existing(struct visit *visit, const char *query, struct error *error)
{
    struct site *site = visit->site;

    if (!schema_install(site->pg, site->role, site->endpoint, NULL, error))
        return false;
    json_decref(site->existing);
    site->existing = pg_json(site->pg, error, query);
    return site->existing != NULL;
}

static bool ask_source(struct pg *pg, void *context, struct error *error)
{
    struct visit *visit = context;
    AUTO_FREE char *indexes = json_text(visit->plan->config->indexes);
    AUTO_FREE char *tables = json_text(visit->plan->config->tables);

    if (!read_existing(visit, "select json_object_agg(name, spec) from outdex.tables", error))
        return false;
    visit->report = pg_json(pg, error, "select outdex.plan_source($1, $2)", indexes, tables);
    return visit->report != NULL;
}

static bool merge_index(struct visit *visit, const json_t *setting, struct error *error)
{
    const char *name = member_text(setting, "name"), *source = visit->site->endpoint->name;
    json_t *definition = json_object_get(json_object_get(visit->report, "indexes"), name);
    json_t *index = json_object_get(visit->plan->indexes, name);

    if (!definition)
        return true;
    if (!index) {
        index = json_pack("{sO s{}}", "definition", definition, "sources");
        json_object_set_new(visit->plan->indexes, name, index);
    } else if (!json_equal(definition, json_object_get(index, "definition"))) {
        error_record(error, ERROR_USAGE,
                     "index %s: its table's name, identity, or a column's type or collation differs "
                     "between sources %s and %s",
                     name, json_object_iter_key(json_object_iter(json_object_get(index, "sources"))), source);
        error->line = (int)member_integer(json_object_get(setting, "lines"), "name");
        return error_remedy(error, "Migrate every shard alike, and apply again");
    }
    json_object_set(json_object_get(index, "sources"), source, json_object_get(visit->report, "now"));
    return true;
}

static bool visit_source(struct plan *plan, struct site *site, struct error *error)
{
    struct visit visit = {plan, site, NULL};
    bool is_judged = patiently(site->pg, false, ask_source, &visit, error);
    AUTO_JSON json_t *report = visit.report;

    if (!is_judged)
        return error_wrap(error, "source %s", site->endpoint->name);
    json_object_update(site->wanted, json_object_get(report, "tables"));
    each_item (warning, json_object_get(report, "warnings"))
        plan_warn(plan, json_incref(warning));
    each_item (setting, plan->config->indexes)
        if (!merge_index(&visit, setting, error))
            return false;
    return true;
}

static bool has_own_table(const struct site *store, const char *name, const json_t *definition, struct error *error)
{
    each_member (other_name, index, store->wanted) {
        const json_t *other = json_object_get(index, "definition");

        if (!text_equal(other_name, name) &&
            text_equal(member_text(other, "schema"), member_text(definition, "schema")) &&
            text_equal(member_text(other, "relation"), member_text(definition, "relation"))) {
            error_record(error, ERROR_USAGE, "indexes %s and %s name the same table", other_name, name);
            return error_remedy(error, "Give one another name");
        }
    }
    return true;
}

static bool plan_index_in_store(struct visit *visit, const json_t *setting, struct error *error)
{
    const char *name = member_text(setting, "name");
    const json_t *index = json_object_get(visit->plan->indexes, name);
    AUTO_JSON json_t *draft = json_copy(json_object_get(index, "definition"));

    if (!draft) {
        error_record(error, ERROR_USAGE, "no source feeds index %s", name);
        return error_remedy(error, "List one under its table's `sources`");
    }
    json_object_set_new(draft, "name", json_string(name));
    json_object_set(draft, "stores", json_object_get(setting, "stores"));
    if (json_object_get(setting, "hash_partitions"))
        json_object_set(draft, "hash_partitions", json_object_get(setting, "hash_partitions"));

    AUTO_FREE char *draft_text = json_text(draft);
    AUTO_FREE char *setting_text = json_text(setting);
    json_t *definition = pg_json(visit->site->pg, error, "select outdex.plan_store($1, $2)", draft_text, setting_text);
    if (!definition)
        return error_wrap(error, "index %s", name);
    if (!has_own_table(visit->site, name, definition, error)) {
        error->line = (int)member_integer(json_object_get(setting, "lines"), "name");
        json_decref(definition);
        return false;
    }
    return json_object_set_new(
               visit->site->wanted, name,
               json_pack("{so sO}", "definition", definition, "sources", json_object_get(index, "sources"))) == 0;
}

static bool ask_store(struct pg *pg, void *context, struct error *error)
{
    struct visit *visit = context;

    if (!read_existing(visit, embedded_text("sql/queries/applied_indexes.sql"), error))
        return false;
    each_item (setting, visit->plan->config->indexes)
        if (list_has(json_object_get(setting, "stores"), visit->site->endpoint->name) &&
            !plan_index_in_store(visit, setting, error))
            return false;
    each_member (name, index, visit->plan->prune ? visit->site->existing : NULL)
        if (!json_object_get(visit->site->wanted, name) &&
            !pg_run(pg, error, "select outdex.check_droppable($1)", name))
            return false;
    return true;
}

bool plan_make(struct plan *plan, struct error *error)
{
    const struct config *config = plan->config;

    plan->indexes = json_object();
    plan->new_topics = json_object();
    plan->topics = json_object();
    plan->unused_topics = json_object();
    plan->warnings = json_array();
    plan->sites = allocate(config->source_count + config->store_count, sizeof *plan->sites);
    for (size_t i = 0; i < config->source_count; i++)
        plan->sites[plan->site_count++] = (struct site){ROLE_SOURCE, .endpoint = &config->sources[i]};
    for (size_t i = 0; i < config->store_count; i++)
        plan->sites[plan->site_count++] = (struct site){ROLE_STORE, .endpoint = &config->stores[i]};

    each_site (site, plan)
        if (!connect_site(site, error))
            return false;
    if (!check_distinct(plan, error))
        return false;
    each_site (site, plan)
        if (site->role == ROLE_SOURCE && !visit_source(plan, site, error))
            return false;
    if (config->kafka && !plan_topics(plan, error))
        return false;
    each_site (site, plan)
        if (site->role == ROLE_STORE &&
            !patiently(site->pg, false, ask_store, &(struct visit){plan, site, NULL}, error))
            return error_wrap(error, "store %s", site->endpoint->name);
    return plan_steps(plan, error);
}

void plan_finish(struct plan *plan)
{
    each_site (site, plan) {
        pg_close(site->pg);
        json_decref(site->wanted);
        json_decref(site->existing);
        json_decref(site->steps);
    }
    free(plan->sites);
    kafka_client_destroy(plan->kafka);
    json_decref(plan->indexes);
    json_decref(plan->new_topics);
    json_decref(plan->topics);
    json_decref(plan->unused_topics);
    json_decref(plan->warnings);
}
