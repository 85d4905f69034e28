/* outdex apply: makes a plan and carries it out. It creates topics, then changes the sources, and then the stores. Each
 * step is a transaction of its own. The system works after any step, so an `apply` that failed halfway can simply be
 * run again. */
#include "cli/apply/erasure.h"
#include "cli/apply/fences.h"
#include "cli/apply/further_indexes.h"
#include "cli/apply/lineage.h"
#include "cli/apply/planner.h"
#include "cli/apply/watches.h"
#include "cli/command.h"
#include "cli/failure.h"
#include "common/clock.h"
#include "common/kafka/topics.h"
#include "common/pg/lock_retry.h"
#include "common/pg/lock_watch.h"
#include "common/task.h"

enum {
    PARTITIONS_IN_A_REQUEST = 400, /* that creates topics. More could take a broker longer than the deadline */
    CHECK_SCHEMA_MS = 1000,
};

struct applying {
    struct plan plan;
    bool as_json, is_check;
    json_t *changes;      /* texts to print */
    struct buffer script; /* a dry run's SQL, topics and ACLs */
};

/* The context of one step's transaction, which is run again if it cannot get its locks. */
struct attempt {
    bool is_dry_run;
    struct plan_database *database;
    const struct step *step; /* NULL to only install the schema */
    struct buffer transcript;
    json_t *outcome;
    int64_t checked_at; /* when this attempt checked the schema, or 0 */
};

static void note_change(struct applying *applying, json_t *change)
{
    if (!applying->plan.is_dry_run && !applying->as_json)
        puts(json_string_value(change));
    json_array_append_new(applying->changes, change);
}

/* Only --check shows the cost, which may be NULL. */
static void note_costly_change(struct applying *applying, json_t *change, const char *cost)
{
    AUTO_JSON json_t *plain = change;

    note_change(applying, applying->is_check && cost ? json_sprintf("%s (%s)", json_string_value(plain), cost)
                                                     : json_incref(plain));
}

static bool take_action(struct plan_database *database, step_action *action, struct error *error)
{
    struct lock_watch *watch = lock_watch_start(database->pg);
    bool succeeded = action(database, error);

    lock_watch_stop(watch, !succeeded && (error->timed_out || stop_requested()) ? error : NULL);
    return succeeded;
}

/* Another session may upgrade or damage the schema between two steps. Checking that takes longer than most steps do, so
 * it is done only once a second. A dry run commits nothing, and so has to install the schema for each step. */
static bool prepare_step(struct attempt *attempt, struct error *error)
{
    struct plan_database *database = attempt->database;

    if (attempt->step && attempt->step->is_repeated)
        return true;
    if (attempt->step && !attempt->is_dry_run && clock_ms() - database->checked_at < CHECK_SCHEMA_MS)
        return schema_lock(database->pg, error);
    attempt->checked_at = clock_ms();
    return plan_install(database, attempt->step ? NULL : &attempt->transcript, error);
}

static bool try_step(struct pg *pg, void *context, struct error *error)
{
    struct attempt *attempt = context;
    const struct step *step = attempt->step;

    buffer_truncate(&attempt->transcript, 0);
    json_decref(attempt->outcome);
    attempt->outcome = NULL;
    if (!prepare_step(attempt, error) ||
        (attempt->is_dry_run && !pg_script(pg, "set local outdex.dry_run = on", error)))
        return false;
    if (!step)
        return attempt->is_dry_run || pg_run(pg, error, "select outdex.guard_tables()");
    struct pg_statement *statement = PG_STATEMENT(step->sql, step->parameters[0], step->parameters[1]);

    statement->count = (step->parameters[0] != NULL) + (step->parameters[1] != NULL);
    attempt->outcome = pg_execute_json(pg, statement, error);
    return attempt->outcome != NULL;
}

static bool take_step(struct applying *applying, struct plan_database *database, const struct step *step,
                      struct error *error)
{
    struct attempt attempt = {applying->plan.is_dry_run, database, .step = step};
    const char *role = role_name(database->role), *name = database->endpoint->name;
    bool succeeded = false;

    if (step && step->action)
        return applying->plan.is_dry_run || take_action(database, step->action, error) ||
               error_wrap(error, "%s %s", role, name);
    do
        succeeded = transact_retrying_locks(database->pg, !applying->plan.is_dry_run, try_step, &attempt, error);
    while (succeeded && member_flag(attempt.outcome, "again"));
    AUTO_JSON json_t *outcome = attempt.outcome;
    AUTO_BUFFER struct buffer transcript = attempt.transcript;
    const char *change = member_text(outcome, "change");

    if (!succeeded)
        return error_wrap(error, "%s %s", role, name);
    database->checked_at = greatest(database->checked_at, attempt.checked_at);
    if (!step && database->damage)
        note_costly_change(
            applying, json_sprintf("%s %s: install the schema outdex again, since %s", role, name, database->damage),
            database->role == ROLE_SOURCE ? "a resync of every table" : "a rebuild of every index");
    else if (!step && !database->is_installed)
        note_change(applying, json_sprintf("%s %s: install the schema outdex, version %d", role, name, SCHEMA_VERSION));
    if (step && change)
        note_costly_change(applying, json_sprintf("%s %s: %s %s %s", role, name, change, step->kind, step->name),
                           member_text(outcome, "cost"));
    each_item (warning, json_object_get(outcome, "warnings"))
        plan_warn(&applying->plan, json_incref(warning));
    each_item (statement, json_object_get(outcome, "statements"))
        buffer_printf(&transcript, "%s;\n", json_string_value(statement));
    if (transcript.length)
        buffer_printf(&applying->script, "-- In %s %s:\n%s\n", role, name, transcript.data);
    return true;
}

/* Empties `names`. */
static bool create_some_topics(struct applying *applying, struct names *names, int partitions, struct error *error)
{
    if (names->count && !applying->plan.is_dry_run &&
        !kafka_create_topics(applying->plan.kafka, *names, partitions, error))
        return false;
    each_name (name, *names)
        note_change(applying, json_sprintf("Kafka: create topic %s with %d partition%s", name, partitions,
                                           partitions == 1 ? "" : "s"));
    names->count = 0;
    return true;
}

static bool create_topics(struct applying *applying, struct error *error)
{
    AUTO_NAMES struct names names = {0};
    int partitions = 0;

    each (topic, applying->plan.topics) {
        if (!topic->is_new)
            continue;
        if ((topic->partitions != partitions || names.count * (size_t)partitions >= PARTITIONS_IN_A_REQUEST) &&
            !create_some_topics(applying, &names, partitions, error))
            return false;
        partitions = topic->partitions;
        list_add(names, topic->name);
    }
    return create_some_topics(applying, &names, partitions, error);
}

static bool delete_topics(struct applying *applying, struct error *error)
{
    each_name (topic, applying->plan.unused_topics) {
        if (!applying->plan.is_dry_run && !kafka_delete_topic(applying->plan.kafka, topic, error))
            return error_remedy(error, "No index uses topic %s any more, and it keeps its rows: delete it", topic);
        note_change(applying, json_sprintf("Kafka: delete topic %s", topic));
    }
    return true;
}

static void describe_kafka(struct buffer *script, const struct plan *plan)
{
    const char *prefix = plan->config->kafka->prefix;
    AUTO_JSON json_t *settings = kafka_topic_settings(plan->config->kafka, 0);

    each (topic, plan->topics)
        buffer_printf(script, "-- Kafka topic %s\n", topic->name);
    each_member (name, value, settings)
        buffer_printf(script, "--   new topics get %s=%s\n", name, json_string_value(value));
    buffer_printf(script,
                  "-- Kafka ACLs, each with the resource pattern type `prefixed`:\n"
                  "--   Topic %s.            Create, Describe, DescribeConfigs, Read, Write; Delete for unused topics\n"
                  "--   Group %s.            Read, Describe; Delete for uninstall\n"
                  "--   TransactionalId %s.  Write, Describe\n\n",
                  prefix, prefix, prefix);
}

static bool take_steps(struct applying *applying, enum role role, struct error *error)
{
    each (database, applying->plan.databases)
        each (step, database->steps)
            if (database->role == role && !take_step(applying, database, step, error))
                return false;
    return true;
}

static bool install_schemas(struct applying *applying, enum role role, struct error *error)
{
    each (database, applying->plan.databases)
        if (database->role == role && !take_step(applying, database, NULL, error))
            return false;
    return true;
}

static bool delete_retired_rows(struct applying *applying, struct error *error)
{
    AUTO_JSON json_t *changes = json_array();
    bool succeeded = erasure_delete_retired_rows(&applying->plan, changes, error);

    each_item (change, changes)
        note_change(applying, json_incref(change));
    return succeeded;
}

/* This comes last, since all else works without it. */
static bool build_further_indexes(struct applying *applying, struct error *error)
{
    each (store, applying->plan.databases)
        if (store->role == ROLE_STORE &&
            !take_step(applying, store, &(struct step){.action = further_indexes_build}, error))
            return false;
    return true;
}

/* The stores get their schemas first, because they must understand the tokens that an upgraded source gives out. */
static bool carry_out(struct applying *applying, struct error *error)
{
    if (!create_topics(applying, error) || !install_schemas(applying, ROLE_STORE, error) ||
        !install_schemas(applying, ROLE_SOURCE, error) || !take_steps(applying, ROLE_SOURCE, error) ||
        !delete_retired_rows(applying, error) || !take_steps(applying, ROLE_STORE, error) ||
        !fences_give_tokens(&applying->plan, error))
        return false;
    watches_describe(&applying->plan, &applying->script);
    if (applying->plan.kafka)
        describe_kafka(&applying->script, &applying->plan);
    return delete_topics(applying, error) && build_further_indexes(applying, error);
}

static void report(const struct applying *applying)
{
    bool shows_script = applying->plan.is_dry_run && !applying->is_check;
    const char *margin = shows_script ? "--   " : "";

    if (applying->as_json) {
        AUTO_JSON json_t *whole =
            json_pack("{sb sO sO ss*}", "dry_run", applying->plan.is_dry_run, "changes", applying->changes, "warnings",
                      applying->plan.warnings, "script", shows_script ? applying->script.data : NULL);
        AUTO_FREE char *text = json_text(whole);

        puts(text);
        return;
    }
    if (shows_script)
        printf("%s-- A dry run: nothing was changed.\n", applying->script.data ? applying->script.data : "");
    if (applying->plan.is_dry_run)
        each_item (change, applying->changes)
            printf("%s%s\n", margin, json_string_value(change));
    if (json_array_size(applying->changes) == 0)
        printf("%snothing to change\n", margin);
}

static bool make_plan(struct plan *plan, struct error *error)
{
    AUTO_PEER_CHECK struct peer_check check = {0};

    return lineage_check_databases(plan, &check, error) && planner_run(plan, error) &&
           lineage_add_peers(plan, check, error);
}

static bool set_deadline(const struct invocation *invocation, struct error *error)
{
    int64_t timeout_ms = 0;

    if (!flag_text(invocation, "timeout"))
        return true;
    if (!flag_timeout(invocation, NULL, &timeout_ms, error))
        return false;
    stop_at(clock_ms() + timeout_ms);
    return true;
}

static bool run_apply(const struct invocation *invocation, struct error *error)
{
    if (!set_deadline(invocation, error))
        return false;
    bool is_check = flag_is_set(invocation, "check");
    struct applying applying = {.plan = plan_of(invocation->config, flag_is_set(invocation, "prune"),
                                                is_check || flag_is_set(invocation, "dry-run")),
                                .as_json = flag_is_set(invocation, "json"),
                                .is_check = is_check,
                                .changes = json_array()};

    applying.plan.takes_over = flag_is_set(invocation, "take-over");
    bool succeeded = make_plan(&applying.plan, error) && carry_out(&applying, error);

    if (succeeded)
        report(&applying);
    if (succeeded && is_check && json_array_size(applying.changes)) {
        succeeded = error_set(error, ERROR_ANSWER_IS_NO, "%s", "");
    } else if (!succeeded && stop_requested() && error->kind == ERROR_SERVER) {
        error->kind = ERROR_ANSWER_IS_NO;
        error_record_attempt(error, "timed out after %s", flag_text(invocation, "timeout"));
    }
    fflush(stdout);
    /* A step that was committed does not run again, so its warnings are printed even if a later step has failed. */
    if (!applying.plan.mistakes.count)
        each_item (warning, applying.plan.warnings)
            fprintf(stderr, "warning: %s\n", json_string_value(warning));
    print_mistakes(invocation->config->path, applying.plan.mistakes);
    plan_finish(&applying.plan);
    json_decref(applying.changes);
    buffer_finish(&applying.script);
    return succeeded;
}

const struct command apply_command = {
    .name = "apply",
    .summary = "Make the databases and topics match the file",
    .flags =
        (const struct flag[]){
            {"check", NULL, "change nothing; list each change with its cost, and exit with 1 if there is any"},
            {"dry-run", NULL, "change nothing; show the SQL, the watched tables, the topics and the Kafka ACLs"},
            {"prune", NULL, "drop the indexes, and retire the sources, that the file no longer has"},
            {"take-over", NULL, "let another database, at another address, replace a source or a store"},
            {"timeout", "DURATION", "give up after this long, and name the session that is in the way"},
            JSON_FLAG,
            {0}},
    .run = run_apply,
};
