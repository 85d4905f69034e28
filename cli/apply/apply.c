/* Carries out a plan: topics, then sources, then stores, each step in a transaction of its own. Any prefix of the
 * steps leaves a working system, so an `apply` that failed halfway is simply run again. */
#include "cli/apply/plan.h"
#include "cli/command.h"
#include "common/json.h"
#include "common/pg/lock_retry.h"

struct applying {
    struct plan plan;
    bool is_dry_run, as_json;
    json_t *changes;
    struct buffer script; /* a dry run's SQL, topics and ACLs */
};

struct step {
    const struct applying *applying;
    struct site *site;
    const json_t *words; /* NULL: only install the schema */
    struct buffer transcript;
    json_t *outcome;
};

static void note_change(struct applying *applying, json_t *change)
{
    if (!applying->is_dry_run && !applying->as_json)
        puts(json_string_value(change));
    json_array_append_new(applying->changes, change);
}

static const char *word(const json_t *words, size_t place)
{
    return json_string_value(json_array_get(words, place));
}

static bool try_step(struct pg *pg, void *context, struct error *error)
{
    struct step *step = context;
    const char *values[] = {word(step->words, 2), word(step->words, 3)};

    buffer_truncate(&step->transcript, 0);
    json_decref(step->outcome);
    step->outcome = NULL;
    if (!schema_install(pg, step->site->role, step->site->endpoint, step->words ? NULL : &step->transcript, error) ||
        (step->applying->is_dry_run && !pg_script(pg, "set local outdex.dry_run = on", error)))
        return false;
    if (step->words)
        step->outcome = pg_execute_json(
            pg, &(struct pg_statement){word(step->words, 0), values[1] ? 2 : 1, .values = values}, error);
    return !step->words || step->outcome;
}

static bool take_step(struct applying *applying, struct site *site, const json_t *words, struct error *error)
{
    struct step step = {applying, site, .words = words};
    bool succeeded = patiently(site->pg, !applying->is_dry_run, try_step, &step, error);
    AUTO_JSON json_t *outcome = step.outcome;
    AUTO_BUFFER struct buffer transcript = step.transcript;
    const char *role = role_name(site->role), *name = site->endpoint->name;

    if (!succeeded)
        return error_wrap(error, "%s %s", role, name);
    if (!words && !site->is_installed)
        note_change(applying, json_sprintf("%s %s: install the schema outdex, version %d", role, name, SCHEMA_VERSION));
    if (member_text(outcome, "change"))
        note_change(applying, json_sprintf("%s %s: %s %s", role, name, member_text(outcome, "change"), word(words, 1)));
    each_item (statement, json_object_get(outcome, "statements"))
        buffer_printf(&transcript, "%s;\n", json_string_value(statement));
    if (transcript.length)
        buffer_printf(&applying->script, "-- In %s %s:\n%s\n", role, name, transcript.data);
    return true;
}

static bool create_topics(struct applying *applying, struct error *error)
{
    const struct plan *plan = &applying->plan;

    each_member (topic, count, plan->new_topics) {
        int partitions = (int)json_integer_value(count);

        if (!applying->is_dry_run && !kafka_create_topic(plan->kafka, plan->config->kafka, topic, partitions, error))
            return false;
        note_change(applying, json_sprintf("Kafka: create topic %s with %d partitions", topic, partitions));
    }
    return true;
}

static bool delete_topics(struct applying *applying, struct error *error)
{
    each_member (topic, unused, applying->plan.unused_topics) {
        if (!applying->is_dry_run && !kafka_delete_topic(applying->plan.kafka, topic, error))
            return false;
        note_change(applying, json_sprintf("Kafka: delete topic %s", topic));
    }
    return true;
}

static void describe_kafka(struct buffer *script, const struct plan *plan)
{
    const char *prefix = plan->config->kafka->prefix;
    AUTO_JSON json_t *settings = kafka_topic_settings(plan->config->kafka);

    each_member (topic, unused, plan->topics)
        buffer_printf(script, "-- Kafka topic %s\n", topic);
    each_member (name, value, settings)
        buffer_printf(script, "--   new topics get %s=%s\n", name, json_string_value(value));
    buffer_printf(
        script,
        "-- Kafka ACLs, each with the resource pattern type `prefixed`:\n"
        "--   Topic %s.            Create, Describe, DescribeConfigs, Read, Write; Delete for --prune and uninstall\n"
        "--   Group %s.            Read, Describe; Delete for uninstall\n"
        "--   TransactionalId %s.  Write, Describe\n\n",
        prefix, prefix, prefix);
}

static bool carry_out(struct applying *applying, struct error *error)
{
    if (!create_topics(applying, error))
        return false;
    each_site (site, &applying->plan) {
        if (!take_step(applying, site, NULL, error))
            return false;
        each_item (words, site->steps)
            if (!take_step(applying, site, words, error))
                return false;
    }
    if (applying->plan.kafka)
        describe_kafka(&applying->script, &applying->plan);
    return delete_topics(applying, error);
}

static void report(const struct applying *applying)
{
    if (applying->as_json) {
        AUTO_JSON json_t *whole =
            json_pack("{sb sO sO ss*}", "dry_run", applying->is_dry_run, "changes", applying->changes, "warnings",
                      applying->plan.warnings, "script", applying->is_dry_run ? applying->script.data : NULL);
        AUTO_FREE char *text = json_text(whole);

        puts(text);
        return;
    }
    if (applying->is_dry_run) {
        printf("%s-- A dry run: nothing was changed.\n", applying->script.data ? applying->script.data : "");
        each_item (change, applying->changes)
            printf("--   %s\n", json_string_value(change));
    }
    if (json_array_size(applying->changes) == 0)
        printf("%snothing to change\n", applying->is_dry_run ? "--   " : "");
}

static bool run_apply(const struct invocation *invocation, struct error *error)
{
    struct applying applying = {
        .plan = {.config = invocation->config, .prune = member_flag(invocation->flags, "prune")},
        .is_dry_run = member_flag(invocation->flags, "dry-run"),
        .as_json = member_flag(invocation->flags, "json"),
        .changes = json_array()};
    bool succeeded = plan_make(&applying.plan, error) && carry_out(&applying, error);

    if (succeeded) {
        report(&applying);
        fflush(stdout);
        each_item (warning, applying.plan.warnings)
            fprintf(stderr, "warning: %s\n", json_string_value(warning));
    }
    plan_finish(&applying.plan);
    json_decref(applying.changes);
    buffer_finish(&applying.script);
    return succeeded;
}

const struct command apply_command = {
    .name = "apply",
    .summary = "Make the databases and topics match the file",
    .flags =
        (const struct flag[]){{"dry-run", NULL, "change nothing; show the SQL, the topics and the Kafka ACLs"},
                              {"prune", NULL, "drop the indexes, and retire the sources, that the file no longer has"},
                              JSON_FLAG,
                              {0}},
    .run = run_apply,
};
