#include "monitor/index_problems.h"

#include "common/config/duration.h"
#include "common/explanation.h"
#include "common/pg/constants.h"
#include "monitor/causes.h"

#include <math.h>

/* A worker that has applied nothing for this long is not catching up. */
static const double longest_idle_seconds = 10;

static const char *stall_remedy(const struct config *config)
{
    return config->kafka ? "Check that the broker is up and a worker is running, and look for locks on the index table"
                         : "Read the log of `outdex run`, and look for locks on the index table";
}

/* Whether the source or its relay has only just come back. Workers may then need some seconds to reconnect. */
static bool is_resuming(const struct reading *source, const struct reading *store)
{
    return source && reading_is_current(source) && store->store.has_worker &&
           (source->source.is_between_relays || source->source.news == RELAY_HAS_RESUMED);
}

/* An explanation that includes the relay's error may quote a row. It therefore goes in the problem's detail, which is
 * never served over HTTP. */
static void add_invalid(struct health_report *report, const char *name, const char *explanation, const char *store)
{
    struct problem problem = {
        PROBLEM_INVALID, "index", name, .merge_key = explanation,
        .remedy = explanation_remedy(explanation,
                                     "Undo the change to the source, or change the file and run `outdex apply`")};
    AUTO_FREE char *cause = explanation_cause(explanation);
    const char *detail = strstr(cause, "the relay cannot follow") ? cause : NULL;

    health_report_add_problem(report, problem, detail, "is invalid in store %s: %s", store,
                              detail ? "the relay meets an error in its table, which the log gives" : cause);
}

static void check_index_in_store(struct health_report *report, const struct index_reading *index,
                                 const struct reading *store, struct readings readings)
{
    const char *name = store->endpoint->name;
    AUTO_FREE char *duration = duration_text(index->stalled_seconds);
    AUTO_FREE char *error = explanation_sentences(index->recent_error);
    struct problem stalled = {PROBLEM_STALLED,
                              "index",
                              index->name,
                              .remedy = stall_remedy(report->config),
                              .source = index->stalled_source,
                              .is_catching_up =
                                  is_resuming(readings_find(readings, ROLE_SOURCE, index->stalled_source), store),
                              .merge_key = name};
    struct problem held_up = {
        PROBLEM_TROUBLE,
        "index",
        index->name,
        .stops_work = true,
        .merge_key = index->recent_error,
        .remedy = "Remove the cause, which `outdex status` and the log give. The work is tried again by itself"};

    if (index->invalid_because)
        add_invalid(report, index->name, index->invalid_because, name);
    else if (index->recent_error)
        health_report_add_problem(report, held_up, error, "is held up by an error in store %s", name);
    else if (index->stalled_seconds * 1000 > (double)report->config->max_lag_ms)
        health_report_add_problem(report, stalled, NULL,
                                  "is being built in store %s, but has not moved for %s with source %s", name, duration,
                                  index->stalled_source);
}

/* Whether work on a late index is going on in all of its stores. */
static bool is_catching_up(const struct index_health *index, const struct reading *source, struct readings readings,
                           double lag_seconds)
{
    if (!source || !reading_is_current(source) ||
        (source->source.relayed != TRISTATE_YES && !source->source.is_between_relays))
        return false;
    each_name (name, index->stores) {
        const struct reading *store = readings_find(readings, ROLE_STORE, name);
        const struct index_reading *part = reading_find_index(store, index->name);

        if (!part || !reading_is_current(store) ||
            !(part->idle_seconds < fmin(longest_idle_seconds, lag_seconds / 2) || is_resuming(source, store)))
            return false;
    }
    return true;
}

/* `source` is NULL if the file no longer has it. */
static const char *lag_remedy(const struct index_health *index, const struct reading *source,
                              const struct config *config)
{
    if (!source || !reading_is_current(source) || source->source.relayed != TRISTATE_YES)
        return "Bring back the source and its relay; the index then catches up by itself";
    if (index->progress.total && config->backfill_rate)
        return "Its table is being read again, and lag falls when that ends. If that is slow, raise backfill_rate; if "
               "it stands still, read the log of `outdex run`";
    return stall_remedy(config);
}

static void check_lag(struct health_report *report, const struct index_health *index, struct readings readings)
{
    struct source_lag worst = {.seconds = (double)report->config->max_lag_ms / 1000};

    each (lag, index->lags)
        if (lag->seconds > worst.seconds)
            worst = *lag;
    if (!worst.source || index->state == INDEX_INVALID)
        return;
    const struct reading *source = readings_find(readings, ROLE_SOURCE, worst.source);
    /* While a relay is on its way back, the outage explains the lag, and backfill_rate does not. */
    bool is_metered =
        index->progress.total && report->config->backfill_rate && !(source && source->source.is_between_relays);
    struct problem problem = {PROBLEM_LAG,
                              "index",
                              index->name,
                              .remedy = lag_remedy(index, source, report->config),
                              .source = worst.source,
                              .is_catching_up = !is_metered && is_catching_up(index, source, readings, worst.seconds)};
    AUTO_FREE char *duration = duration_text(worst.seconds);

    health_report_add_problem(report, problem, NULL, "is %s behind source %s", duration, worst.source);
}

/* An export always lags during its first load. That is a problem only if it has an error, or no daemon is running
 * it. */
static void check_export(struct health_report *report, const struct index_health *index)
{
    const struct export_status *export = &index->export;
    struct problem problem = {
        PROBLEM_EXPORT, "index", index->name, .merge_key = export->target,
        .remedy = "It catches up by itself. If it does not, see whether the service is throttling the account"};
    AUTO_FREE char *lag = duration_text(export->lag_seconds);
    bool is_late = export->lag_seconds * 1000 > (double)report->config->max_lag_ms;

    if (!export->target || isnan(export->lag_seconds))
        return;
    if (export->error) {
        AUTO_FREE char *cause = explanation_cause(export->error);

        problem.remedy = explanation_remedy(export->error, problem.remedy);
        health_report_add_problem(report, problem, NULL, "is %s behind in export %s: %s", lag, export->target, cause);
    } else if (is_late && export->idle_seconds > LEASE_SECONDS) {
        problem.remedy = "Start `outdex run` with a file that has it under `exports`. If one is running, read its log";
        health_report_add_problem(report, problem, NULL, "is %s behind in export %s, which no daemon is running", lag,
                                  export->target);
    } else if (is_late && export->is_built) {
        health_report_add_problem(report, problem, NULL, "is %s behind in export %s", lag, export->target);
    }
}

static void check_drift(struct health_report *report, const struct index_health *index)
{
    struct problem problem = {PROBLEM_DRIFT, "index", index->name,
                              .remedy =
                                  "`outdex verify` lists the rows. Remove whatever corrupts their entries, such as a "
                                  "trigger on the index table, and run `outdex verify --repair`"};

    if (index->audit.unmended)
        health_report_add_problem(report, problem, NULL,
                                  "has wrong entries for %" PRId64 " row%s, which could not be mended",
                                  index->audit.unmended, index->audit.unmended == 1 ? "" : "s");
}

static void check_duplicates(struct health_report *report, const struct index_health *index)
{
    struct problem problem = {PROBLEM_DUPLICATES, "index", index->name, .is_never_merged = true,
                              .remedy = "`outdex duplicates` lists the rows. Change or delete all but one for each "
                                        "key, and make the code that wrote them claim its keys"};

    if (index->duplicate_keys > 0)
        health_report_add_problem(report, problem, NULL, "is unique, but has %" PRId64 " key%s that several rows share",
                                  index->duplicate_keys, index->duplicate_keys == 1 ? "" : "s");
}

static void check_dead_letters(struct health_report *report, const struct index_health *index)
{
    struct problem problem = {PROBLEM_DEAD_LETTERS, "index", index->name,
                              .remedy = "See `outdex dlq list --summary`. Correct the rows, or remove "
                                        "the cause and run `outdex dlq retry --all`"};
    AUTO_FREE char *cause = NULL;

    if (index->dead_letters <= 0)
        return;
    if (index->dead_letters_by_cause.count == 1) {
        const struct dead_letter_count *letters = index->dead_letters_by_cause.items;

        cause = cause_text(letters->sqlstate, letters->record_limit);
        problem.remedy = cause_remedy(letters->sqlstate, letters->record_limit);
        problem.merge_key = letters->sqlstate;
    }
    health_report_add_problem(report, problem, NULL, "has %" PRId64 " dead letter%s%s%s", index->dead_letters,
                              index->dead_letters == 1 ? "" : "s", cause ? ": " : "", cause ? cause : "");
}

void index_problems_find(struct health_report *report, struct readings readings)
{
    each (reading, readings)
        if (reading_is_current(reading))
            each (index, reading->store.indexes)
                check_index_in_store(report, index, reading, readings);
    each (index, report->indexes) {
        check_drift(report, index);
        check_duplicates(report, index);
        check_lag(report, index, readings);
        check_export(report, index);
        check_dead_letters(report, index);
    }
}
