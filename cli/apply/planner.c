#include "cli/apply/planner.h"

#include "cli/apply/exports.h"
#include "cli/apply/steps.h"
#include "cli/apply/topics.h"
#include "cli/apply/watches.h"
#include "common/embedded.h"
#include "common/pg/damage.h"
#include "common/pg/lock_retry.h"

/* The context of one database's transaction, which is run again if it cannot get its locks. */
struct planning {
    struct plan *plan;
    struct plan_database *database;
    const char *other_plans; /* the other sources' plans; see outdex.plan_source() */
};

static bool connect_database(const struct plan *plan, struct plan_database *database, struct error *error)
{
    database->pg = schema_connect(database->role, database->endpoint, "apply", error);

    AUTO_JSON json_t *installed =
        database->pg ? schema_inspect(database->pg, database->role, database->endpoint, error) : NULL;
    database->is_installed = member_integer(installed, "version") == SCHEMA_VERSION &&
                             text_equal(member_text(installed, "routines"), embedded_routines_digest);
    /* The same routines run for every table of the file, so their plans are worth keeping. */
    return installed && pg_pin(database->pg, "plan_cache_mode", "force_generic_plan", error) &&
           pg_pin(database->pg, "outdex.capture", plan->config->captures_wal ? "wal" : "trigger", error);
}

/* Refuses two sources, or two stores, that are the same database. Before the first `apply` a database has no stored
 * name, so it is identified by its oid, its database name and the microsecond at which its server started. */
static bool check_distinct(const struct plan *plan, struct error *error)
{
    AUTO_JSON json_t *seen = json_object();

    each (database, plan->databases) {
        AUTO_RESULT PGresult *result =
            pg_query(database->pg, error,
                     "select concat_ws(' ', $1::text, pg_postmaster_start_time(), oid, datname) "
                     "from pg_database where datname = current_database()",
                     role_name(database->role));

        if (!result)
            return false;
        const char *identity = pg_value(result).data;
        if (member_text(seen, identity)) {
            error_record(error, ERROR_USAGE, "%ss %s and %s are the same database", role_name(database->role),
                         member_text(seen, identity), database->endpoint->name);
            error->line = database->endpoint->line;
            return error_remedy(error, "Give each its own connection string");
        }
        json_object_set_new(seen, identity, json_string(database->endpoint->name));
    }
    return true;
}

static bool reinstall(struct pg *pg, void *database, struct error *error)
{
    (void)pg;
    return plan_install(database, NULL, error);
}

/* Reinstalls a damaged schema. That blocks the application's writes, so it is committed at once instead of staying open
 * while we plan. */
static bool repair_schema(struct plan_database *database, struct error *error)
{
    AUTO_FREE char *cause = NULL;

    if (damage_find(database->pg, database->role, &cause, error) &&
        (!cause || transact_retrying_locks(database->pg, true, reinstall, database, error)))
        return true;
    /* A lock conflict is no failure here: planning checks for damage again, and waits for its locks. */
    return pg_is_lock_conflict(error) ||
           error_wrap(error, "%s %s", role_name(database->role), database->endpoint->name);
}

static bool read_applied(struct plan_database *database, const char *query, struct error *error)
{
    if (!plan_install(database, NULL, error))
        return false;
    json_decref(database->applied_json);
    database->applied_json = pg_json(database->pg, error, query);
    return database->applied_json != NULL;
}

static bool ask_source(struct pg *pg, void *context, struct error *error)
{
    struct planning *planning = context;
    AUTO_FREE char *indexes = json_text(planning->plan->config->indexes_json);
    AUTO_FREE char *tables = json_text(planning->plan->config->tables_json);

    if (!read_applied(planning->database, "select json_object_agg(name, outdex.spec_to_json(spec)) from outdex.tables",
                      error))
        return false;
    json_decref(planning->database->capture);
    planning->database->capture =
        pg_json(pg, error, "select outdex.plan_capture($1, $2, $3)", PG_INTEGER(planning->plan->config->capture_line),
                PG_BOOLEAN(pg_is_pooled(pg)), PG_BOOLEAN(planning->plan->config->slot_may_fill_disk));
    if (!planning->database->capture)
        return false;
    json_decref(planning->database->answer);
    struct pg_statement *question =
        PG_STATEMENT("select outdex.plan_source($1, $2, $3)", indexes, tables, planning->other_plans);

    question->deadline_seconds = PG_BATCH_SECONDS; /* a thousand tables take several seconds */
    planning->database->answer = pg_execute_json(pg, question, error);
    return planning->database->answer && watches_trace(planning->database, error);
}

/* Servers may spell the same locale differently, so `collation_recipes` is not compared. Nor is
 * `shared_definitions`, since one source may have more functions of a name. */
static bool is_same_definition(json_t *one, json_t *other)
{
    AUTO_JSON json_t *respelled = json_copy(one);

    json_object_set(respelled, "collation_recipes", json_object_get(other, "collation_recipes"));
    json_object_set(respelled, "shared_definitions", json_object_get(other, "shared_definitions"));
    return json_equal(respelled, other);
}

/* The name of a function or a text search object that the two have with different definitions, or NULL. */
static const char *unlike_object(const json_t *one, const json_t *other)
{
    each_member (name, description, json_object_get(one, "shared_definitions")) {
        const json_t *theirs = json_object_get(json_object_get(other, "shared_definitions"), name);

        if (theirs && !json_equal(description, theirs))
            return name;
    }
    return NULL;
}

/* Two sources' definitions of one index. */
struct merging {
    struct plan_database *source;
    json_t *one, *other;
};

static bool widen_input(struct pg *pg, json_t *input, const json_t *theirs, bool is_identity, struct error *error)
{
    int64_t fits = 0;

    if (!pg_number(pg, &fits, error, "select outdex.type_fits($1, $2, $3)::int", member_text(input, "type"),
                   member_text(theirs, "type"), PG_BOOLEAN(is_identity)))
        return false;
    if (fits)
        json_object_set(input, "type", json_object_get(theirs, "type"));
    return true;
}

/* Shards are migrated one at a time, so their types may differ for a while. Each input column gets the wider type. */
static bool widen_inputs(struct pg *pg, void *context, struct error *error)
{
    const struct merging *merging = context;

    if (!plan_install(merging->source, NULL, error))
        return false;
    each_item (input, json_object_get(merging->one, "inputs")) {
        json_t *theirs = json_array_get(json_object_get(merging->other, "inputs"), input_at);
        bool is_identity = input_at < json_array_size(json_object_get(merging->one, "identity"));

        if (theirs &&
            !(widen_input(pg, input, theirs, is_identity, error) && widen_input(pg, theirs, input, is_identity, error)))
            return false;
    }
    return true;
}

/* Adds the source to the index. All of an index's sources must produce the same definition. */
static bool merge_index(struct plan *plan, struct plan_database *database, const struct index_config *written,
                        json_t *definition, struct error *error)
{
    const char *source = database->endpoint->name;
    struct plan_index *index = plan_indexes_find(plan->indexes, written->name);

    if (index &&
        !json_equal(json_object_get(definition, "inputs"), json_object_get(index->definition.json, "inputs"))) {
        AUTO_JSON json_t *known = json_incref(index->definition.json);

        index_definition_finish(&index->definition); /* it borrows the type names that may change here */
        bool succeeded = transact_retrying_locks(database->pg, false, widen_inputs,
                                                 &(struct merging){database, known, definition}, error);
        index->definition = index_definition_decode(known);
        if (!succeeded)
            return error_wrap(error, "source %s", source);
    }
    if (!index) {
        index = list_add(plan->indexes, (struct plan_index){text_copy(written->name),
                                                            .definition = index_definition_decode(definition)});
    } else if (unlike_object(definition, index->definition.json) ||
               !is_same_definition(definition, index->definition.json)) {
        const char *object = unlike_object(definition, index->definition.json);

        error_record(error, ERROR_USAGE, "index %s: %s differs between sources %s and %s", index->name,
                     object ? object : "its table's name, identity, or a column's type or collation",
                     index->sources.items[0], source);
        error->line = written->line;
        return error_remedy(error, "Migrate every shard alike, and apply again");
    }
    list_add(index->sources, source);
    return true;
}

static void decode_tables(struct plan_tables *tables, const json_t *definitions)
{
    each_member (name, definition, definitions)
        list_add(*tables, (struct plan_table){text_copy(name), table_definition_decode(definition)});
}

static bool plan_source(struct plan *plan, struct plan_database *source, const char *other_plans, struct error *error)
{
    return transact_retrying_locks(source->pg, false, ask_source, &(struct planning){plan, source, other_plans},
                                   error) ||
           error_wrap(error, "source %s", source->endpoint->name) || plan_keep_mistake(plan, error);
}

static bool take_answer(struct plan *plan, struct plan_database *source, struct error *error)
{
    const json_t *answer = source->answer;

    plan_keep_mistakes(plan, source->capture, source, NULL);
    plan_keep_mistakes(plan, answer, source, NULL);
    source->reads_wal = member_flag(source->capture, "reads_wal");
    source->has_wal_objects = member_flag(source->capture, "has_wal_objects");
    source->now = member_integer(answer, "now");
    decode_tables(&source->applied_tables, source->applied_json);
    decode_tables(&source->wanted_tables, json_object_get(answer, "tables"));
    each_item (warning, json_object_get(answer, "warnings"))
        plan_warn(plan, json_incref(warning));
    each (written, plan->config->indexes) {
        json_t *definition = json_object_get(json_object_get(answer, "indexes"), written->name);

        if (definition && !merge_index(plan, source, written, definition, error) && !plan_keep_mistake(plan, error))
            return false;
    }
    return true;
}

static bool plan_sources(struct plan *plan, struct error *error)
{
    AUTO_JSON json_t *planned = json_pack("{s{} s{}}", "tables", "indexes");

    each (database, plan->databases) {
        if (database->role == ROLE_SOURCE && !plan_source(plan, database, NULL, error))
            return false;
        each_member (kind, plans, planned)
            json_object_update(plans, json_object_get(database->answer, kind));
    }
    AUTO_FREE char *other_plans = json_text(planned);
    each (database, plan->databases)
        if ((member_flag(database->answer, "would_borrow") && !plan_source(plan, database, other_plans, error)) ||
            (database->answer && !take_answer(plan, database, error)))
            return false;
    return true;
}

static bool check_own_table(const struct plan_database *store, const struct plan_index *index, int line,
                            struct error *error)
{
    each (other, store->wanted_indexes)
        if (other != index && text_equal(other->definition.schema, index->definition.schema) &&
            text_equal(other->definition.relation, index->definition.relation)) {
            error_record(error, ERROR_USAGE, "indexes %s and %s name the same table", other->name, index->name);
            error->line = line;
            return error_remedy(error, "Give one another name");
        }
    return true;
}

static bool check_store_encoding(struct plan *plan, const struct plan_database *store, const struct plan_index *index,
                                 int line, struct error *error)
{
    AUTO_FREE char *definition = json_text(index->definition.json);
    AUTO_NAMES struct names encodings = {0};

    each (source, plan->databases)
        if (source->role == ROLE_SOURCE && names_have(index->sources, source->endpoint->name))
            names_include(&encodings, member_text(source->capture, "encoding"));
    each_name (encoding, encodings) {
        AUTO_JSON json_t *answer = pg_json(store->pg, error, "select outdex.check_store_encoding($1, $2, $3)",
                                           definition, encoding, PG_INTEGER(line));

        if (!answer)
            return false;
        plan_keep_mistakes(plan, answer, store, index->name);
    }
    return true;
}

/* Has the store check and complete the definition that the sources produced. */
static bool plan_index_in_store(struct plan *plan, struct plan_database *store, const struct index_config *written,
                                struct error *error)
{
    const struct plan_index *begun = plan_indexes_find(plan->indexes, written->name);

    if (!begun && plan->mistakes.count) /* an earlier mistake may be why no source defined it */
        return true;
    if (!begun) {
        error_record(error, ERROR_USAGE, "index %s has no source", written->name);
        return error_remedy(error, "List one under its table's `sources`");
    }
    AUTO_JSON json_t *draft = json_copy(begun->definition.json);
    json_object_set_new(draft, "name", json_string(written->name));
    json_object_set_new(draft, "stores", names_encode(written->stores));
    if (written->hash_partitions)
        json_object_set_new(draft, "hash_partitions", json_integer(written->hash_partitions));
    if (written->is_unique)
        json_object_set_new(draft, "unique", json_true());

    AUTO_FREE char *draft_text = json_text(draft);
    AUTO_FREE char *written_text = json_text(written->json);
    AUTO_JSON json_t *answer = pg_json(store->pg, error, "select outdex.try_store($1, $2)", draft_text, written_text);
    json_t *definition = json_object_get(answer, "definition");
    plan_keep_mistakes(plan, answer, store, written->name);
    if (!definition)
        return answer || error_wrap(error, "index %s", written->name);

    struct plan_index *index =
        list_add(store->wanted_indexes,
                 (struct plan_index){text_copy(written->name), .definition = index_definition_decode(definition)});
    each_name (source, begun->sources)
        list_add(index->sources, source);
    return check_store_encoding(plan, store, index, written->line, error) &&
           exports_plan(plan, store, written, index, error) &&
           (check_own_table(store, index, written->line, error) || plan_keep_mistake(plan, error));
}

static bool ask_store(struct pg *pg, void *context, struct error *error)
{
    struct plan *plan = ((struct planning *)context)->plan;
    struct plan_database *store = ((struct planning *)context)->database;

    /* An earlier attempt may have filled these in partly. */
    plan_indexes_finish(&store->applied_indexes);
    plan_indexes_finish(&store->wanted_indexes);
    if (!read_applied(store, embedded_text("sql/queries/applied_indexes.sql"), error))
        return false;
    each_member (name, index, store->applied_json)
        list_add(store->applied_indexes,
                 (struct plan_index){text_copy(name), index_definition_decode(json_object_get(index, "definition")),
                                     names_decode(json_object_get(index, "sources"))});
    each (written, plan->config->indexes)
        if (names_have(written->stores, store->endpoint->name) && !plan_index_in_store(plan, store, written, error))
            return false;
    each (index, store->applied_indexes)
        if (plan->prune && !plan->mistakes.count && !plan_indexes_find(store->wanted_indexes, index->name) &&
            !pg_run(pg, error, "select outdex.check_droppable($1)", index->name))
            return false;
    return true;
}

bool planner_run(struct plan *plan, struct error *error)
{
    each (database, plan->databases)
        if (!connect_database(plan, database, error))
            return false;
    if (!check_distinct(plan, error))
        return false;
    each (database, plan->databases)
        if (!plan->is_dry_run && !repair_schema(database, error))
            return false;
    if (!plan_sources(plan, error))
        return false;
    if (plan->config->kafka && !topics_plan(plan, error) && !plan_keep_mistake(plan, error))
        return false;
    each (database, plan->databases)
        if (database->role == ROLE_STORE &&
            !transact_retrying_locks(database->pg, false, ask_store, &(struct planning){plan, database, NULL}, error))
            return error_wrap(error, "store %s", database->endpoint->name);
    exports_check_tables(plan);
    /* An index with a mistake is missing from the plan, so planning steps now would treat it as removed from the
     * file. */
    if (!plan->mistakes.count && !steps_plan(plan, error))
        return false;
    return !plan->mistakes.count || error_set(error, ERROR_USAGE, "%s", "");
}
