/* What counts as a problem, and what to do about each. docs/runbook.md has the longer answers. */
#include "monitor/health_private.h"

#include <stdarg.h>

static const double outbox_warning_share = 0.8;

const char *const problem_kind_names[PROBLEM_KINDS] = {
    [PROBLEM_UNREACHABLE] = "unreachable",   [PROBLEM_NOT_APPLIED] = "not_applied",
    [PROBLEM_NO_RELAY] = "no_relay",         [PROBLEM_OUTBOX] = "outbox",
    [PROBLEM_INVALID] = "invalid",           [PROBLEM_TROUBLE] = "trouble",
    [PROBLEM_STALLED] = "stalled",           [PROBLEM_LAG] = "lag",
    [PROBLEM_DEAD_LETTERS] = "dead_letters",
};

/* libpq writes some messages in the locale's encoding. */
static json_t *any_text(const char *text)
{
    AUTO_FREE char *plain = text_copy(text);
    json_t *valid = json_string(text);

    if (valid || !text)
        return valid;
    for (char *at = plain; *at; at++)
        if (*at & 0x80)
            *at = '?';
    return json_string(plain);
}

void health_add_problem(json_t *health, struct problem problem, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    AUTO_JSON json_t *predicate = json_vsprintf(format, arguments);
    va_end(arguments);

    json_array_append_new(json_object_get(health, "problems"),
                          json_pack("{s:s, s:s, s:o, s:o*, s:s}", "kind", problem_kind_names[problem.kind],
                                    problem.role, problem.name, "message",
                                    json_sprintf("%s %s %s", problem.role, problem.name, json_string_value(predicate)),
                                    "detail", any_text(problem.detail), "remedy", problem.remedy));
    json_object_set_new(health, "healthy", json_false());
}

static void judge_failure(json_t *health, enum role role, const char *name, const struct error *failure)
{
    struct problem problem = {PROBLEM_UNREACHABLE, role_name(role), name, failure->remedy, failure->message};

    if (failure->kind == ERROR_USAGE) {
        problem.kind = PROBLEM_NOT_APPLIED;
        health_add_problem(health, problem, "is not set up as the file says");
    } else if (failure->kind) {
        problem.remedy = error_is(failure, "42501")
                             ? "As the role that ran `outdex apply`, run `select outdex.grant_run('ROLE')` there"
                             : "Check that the server is up and answering, and its connection string in the file";
        health_add_problem(health, problem, "cannot be read");
    }
}

static void judge_source(json_t *health, const char *name, const struct config *config, const struct reading *reading)
{
    int64_t pending = member_integer(reading->counts, "pending");

    judge_failure(health, ROLE_SOURCE, name, &reading->failure);
    if (reading_is_current(reading) && !member_flag(reading->report, "relayed") &&
        json_array_size(json_object_get(reading->report, "tables")))
        health_add_problem(
            health,
            (struct problem){
                PROBLEM_NO_RELAY, "source", name,
                .remedy =
                    "Start `outdex run`. If it is running, read its log: a relay that cannot publish steps aside"},
            "has no relay, so its changes wait in the outbox");
    if (pending && (double)pending >= outbox_warning_share * (double)config->max_outbox)
        health_add_problem(health,
                           (struct problem){PROBLEM_OUTBOX, "source", name,
                                            .remedy = "Bring the next stage back, or raise max_outbox. Past it, the "
                                                      "backlog is traded for a resync of the tables"},
                           "has %" PRId64 " changes in its outbox, and max_outbox is %" PRId64, pending,
                           config->max_outbox);
}

static const char *suspects(const struct config *config)
{
    return config->kafka ? "Check that the broker is up and a worker is running, and look for locks on the index table"
                         : "Read the log of `outdex run`, and look for locks on the index table";
}

/* The last sentence of an explanation is its remedy. The rest tells of the catalogs, unless it passes on an error
 * that the relay met: that may quote a row. */
static void judge_invalid(json_t *health, const char *name, const char *explanation, const char *store)
{
    struct problem problem = {PROBLEM_INVALID, "index", name,
                              .remedy = "Undo the change to the source, or change the file and run `outdex apply`"};
    size_t length = strlen(explanation);

    for (const char *stop = strstr(explanation, ". "); stop; stop = strstr(stop + 1, ". ")) {
        length = (size_t)(stop - explanation);
        problem.remedy = stop + 2;
    }
    AUTO_FREE char *cause = text_format("%.*s", (int)length, explanation);
    if (strstr(cause, "the relay cannot follow"))
        problem.detail = cause;
    health_add_problem(health, problem, "is invalid in store %s: %s", store,
                       problem.detail ? "the relay meets an error in its table, which the log gives" : cause);
}

/* What one store says of an index. */
static void judge_copy(json_t *health, const char *name, const json_t *held, const char *store,
                       const struct config *config)
{
    double still = json_number_value(json_object_get(json_object_get(held, "build"), "still_seconds"));
    AUTO_FREE char *duration = health_duration_text(still);

    if (member_text(held, "problem"))
        judge_invalid(health, name, member_text(held, "problem"), store);
    else if (member_text(held, "trouble"))
        health_add_problem(health,
                           (struct problem){PROBLEM_TROUBLE, "index", name,
                                            "Remove the cause, which `outdex status` and the log give. The work is "
                                            "tried again by itself",
                                            member_text(held, "trouble")},
                           "is held up by an error in store %s", store);
    else if (still * 1000 > (double)config->max_lag_ms)
        health_add_problem(health, (struct problem){PROBLEM_STALLED, "index", name, .remedy = suspects(config)},
                           "is being built in store %s, but has not moved for %s", store, duration);
}

static const char *lag_remedy(const json_t *index, const json_t *source, const struct config *config)
{
    if (!member_flag(source, "relayed"))
        return "Bring back the source and its relay; the index then catches up by itself";
    if (json_is_object(json_object_get(index, "progress")))
        return "Its table is being read again, and lag falls when that ends. If that is slow, raise backfill_rate; if "
               "it stands still, read the log of `outdex run`";
    if (config->kafka && member_integer(source, "pending") > 0)
        return "Changes wait in the outbox, so check that the broker is up. If it is, check that a worker is running, "
               "and look for locks on the index table";
    return suspects(config);
}

static void judge_lag(json_t *health, const char *name, const json_t *index, const struct config *config)
{
    const char *slowest = NULL;
    double worst = (double)config->max_lag_ms / 1000;

    each_member (source, feed, json_object_get(index, "sources"))
        if (json_number_value(json_object_get(feed, "lag_seconds")) > worst) {
            worst = json_number_value(json_object_get(feed, "lag_seconds"));
            slowest = source;
        }
    if (!slowest || text_equal(member_text(index, "state"), "invalid"))
        return;
    AUTO_FREE char *duration = health_duration_text(worst);
    const char *remedy = lag_remedy(index, json_object_get(json_object_get(health, "sources"), slowest), config);
    health_add_problem(health, (struct problem){PROBLEM_LAG, "index", name, .remedy = remedy}, "is %s behind source %s",
                       duration, slowest);
}

static void judge_dead_letters(json_t *health, const char *name, const json_t *index)
{
    int64_t count = member_integer(index, "dead_letters");

    if (count)
        health_add_problem(health,
                           (struct problem){PROBLEM_DEAD_LETTERS, "index", name,
                                            .remedy = "See `outdex dlq list --summary`. Correct the rows, or remove "
                                                      "the cause and run `outdex dlq retry --all`"},
                           "has %" PRId64 " dead letter%s", count, count == 1 ? "" : "s");
}

/* Causes come before their effects, so the first problem is the one to start with. */
void health_find_problems(json_t *health, const struct config *config, const struct reading *readings)
{
    const struct reading *stores = readings + config->source_count;

    for (size_t i = 0; i < config->store_count; i++)
        judge_failure(health, ROLE_STORE, config->stores[i].name, &stores[i].failure);
    for (size_t i = 0; i < config->source_count; i++)
        judge_source(health, config->sources[i].name, config, &readings[i]);
    for (size_t i = 0; i < config->store_count; i++)
        each_member (name, held, reading_is_current(&stores[i]) ? stores[i].report : NULL)
            judge_copy(health, name, held, config->stores[i].name, config);
    each_member (name, index, json_object_get(health, "indexes")) {
        judge_lag(health, name, index, config);
        judge_dead_letters(health, name, index);
    }
}
