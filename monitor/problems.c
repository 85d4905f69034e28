#include "monitor/problems.h"

#include "common/pg/constants.h"
#include "common/pg/peer_check.h"
#include "monitor/causes.h"

#include <math.h>

static const double outbox_warning_share = 0.8;

static void check_failure(struct health_report *report, const struct reading *reading)
{
    const struct error *failure = &reading->failure;
    struct problem problem = {PROBLEM_UNREACHABLE, role_name(reading->role), reading->endpoint->name,
                              .remedy = failure->remedy};

    if (failure->kind == ERROR_USAGE) {
        problem.kind = PROBLEM_NOT_APPLIED;
        health_report_add_problem(report, problem, failure->message, "is not set up as the file says");
    } else if (failure->kind) {
        problem.remedy = error_is(failure, "42501")
                             ? "As the role that ran `outdex apply`, run `select outdex.grant_run('ROLE')` there"
                             : "Check that the server is up and answering, and its connection string in the file";
        health_report_add_problem(report, problem, failure->message, "cannot be read");
    }
}

/* Whether another database denies this one. With a broker, a database that is not at its recorded address also counts,
 * unless another database confirms it: daemons leave it alone until `apply` is run. */
static bool is_foreign(const struct config *config, const struct reading *reading, struct readings readings)
{
    bool is_confirmed = false;

    each (judge, readings) {
        enum opinion opinion = opinion_of(&judge->view, &reading->view, reading->endpoint->name);

        if (opinion == OPINION_DENIED)
            return true;
        is_confirmed |= opinion == OPINION_CONFIRMED;
    }
    return config->kafka && !is_confirmed && peer_view_contradicts_own_row(&reading->view);
}

static void check_lineage(struct health_report *report, const struct reading *reading, struct readings readings)
{
    const struct lineage *lineage = &reading->lineage;
    struct problem problem = {PROBLEM_COPY, role_name(reading->role), reading->endpoint->name, .remedy = copy_remedy};

    if (lineage->is_applied && !text_equal(lineage->prefix, lineage_prefix_of(report->config))) {
        problem.kind = PROBLEM_NOT_APPLIED;
        problem.remedy = "Use the file that was applied. If the database is a copy, run `outdex apply` with this file "
                         "to make it an installation of its own";
        health_report_add_problem(report, problem, NULL,
                                  "was applied with %s%s, unlike this file, so daemons with this file leave it alone",
                                  *lineage->prefix ? "kafka.prefix " : "no broker", lineage->prefix);
    } else if (is_foreign(report->config, reading, readings)) {
        health_report_add_problem(report, problem, NULL,
                                  "is taken for a copy and left idle, since the installation has another database, at "
                                  "another address, under its name");
    } else if (lineage->has_foreign_topics) {
        health_report_add_problem(report, problem, NULL,
                                  "is taken for a copy and left idle, since its topics belong to another database, at "
                                  "another address");
    } else if (lineage->has_seen_other) {
        health_report_add_problem(
            report, problem, NULL,
            "is taken for a copy and left idle, since another database has been at work under its name%s",
            lineage->is_copy ? "" : ". It takes over if the other database stops");
    }
}

/* The last sentence of an explanation is its remedy. Sets that in `problem`, and returns the rest, which the caller
 * frees. */
static char *split_off_remedy(const char *explanation, struct problem *problem)
{
    size_t length = strlen(explanation);

    for (const char *stop = strstr(explanation, ". "); stop; stop = strstr(stop + 1, ". ")) {
        length = (size_t)(stop - explanation);
        problem->remedy = stop + 2;
    }
    return text_format("%.*s", (int)length, explanation);
}

static void add_tenant_problem(struct health_report *report, const char *source, const struct tenant_problem *group)
{
    struct problem problem = {PROBLEM_TENANT, "source", source, .tenants = group,
                              .remedy = "Finish or undo the tenant's migration"};
    AUTO_FREE char *cause = split_off_remedy(group->explanation, &problem);
    AUTO_FREE char *names = health_names_text(group->tenants, (size_t)group->count);

    health_report_add_problem(report, problem, NULL, "cannot follow all of %s in tenant%s %s: %s", group->table,
                              group->count == 1 ? "" : "s", names, cause);
}

static void check_slot(struct health_report *report, const char *source, const struct slot_reading *slot)
{
    struct problem problem = {PROBLEM_SLOT, "source", source, .remedy = "Run `outdex apply`, which drops it"};
    AUTO_FREE char *held = health_size_text(slot->held_bytes), *most = health_size_text(slot->most_bytes);

    if (!slot->is_used) {
        health_report_add_problem(report, problem, NULL,
                                  "has the replication slot %s, which nothing reads and which holds back %s of WAL",
                                  slot->name, held);
    } else if (slot->is_lost) {
        problem.remedy = "The relay creates it again once the server's open transactions have ended, and refills the "
                         "tables. If that does not happen, read the log of `outdex run`";
        health_report_add_problem(report, problem, NULL, "has lost its replication slot %s", slot->name);
    } else if (slot->held_bytes >= slot->alarm_bytes) {
        problem.remedy = "Check that the relay is running and can publish, or end the server's oldest transaction. If "
                         "the slot is dropped or passes max_slot_wal_keep_size, the tables need a full refill";
        health_report_add_problem(report, problem, NULL,
                                  "keeps %s of WAL for the replication slot %s, and max_slot_wal_keep_size is %s", held,
                                  slot->name, slot->most_bytes ? most : "not set");
    }
}

static void check_source(struct health_report *report, const struct reading *reading)
{
    int64_t pending = reading->source.pending, most = report->config->max_outbox;
    struct problem no_relay = {PROBLEM_NO_RELAY, "source", reading->endpoint->name,
                               .remedy = "Start `outdex run` with a file that has this source. If it is running, read "
                                         "its log: a relay that cannot publish gives up its lease"};
    struct problem outbox = {PROBLEM_OUTBOX, "source", reading->endpoint->name,
                             .remedy = "Bring back Kafka, or with no broker the stores, or raise max_outbox. Past that "
                                       "limit the backlog is dropped, and the tables get a full refill"};

    check_failure(report, reading);
    if (reading_is_current(reading) && reading->source.relayed != TRISTATE_YES && reading->source.has_tables &&
        !reading->source.is_between_relays)
        health_report_add_problem(report, no_relay, NULL, "has no relay, so its changes wait in the %s",
                                  reading->source.slot.is_used ? "replication slot" : "outbox");
    if (reading_is_current(reading) && reading->source.slot.name)
        check_slot(report, reading->endpoint->name, &reading->source.slot);
    if (pending > 0 && (double)pending >= outbox_warning_share * (double)most)
        health_report_add_problem(report, outbox, NULL,
                                  "has %" PRId64 " changes in its outbox, and max_outbox is %" PRId64, pending, most);
    if (reading_is_current(reading))
        each (group, reading->source.tenant_problems)
            add_tenant_problem(report, reading->endpoint->name, group);
}

static const char *stall_remedy(const struct config *config)
{
    return config->kafka ? "Check that the broker is up and a worker is running, and look for locks on the index table"
                         : "Read the log of `outdex run`, and look for locks on the index table";
}

/* An explanation that includes the relay's error may quote a row. It therefore goes in the problem's detail, which is
 * never served over HTTP. */
static void add_invalid(struct health_report *report, const char *name, const char *explanation, const char *store)
{
    struct problem problem = {PROBLEM_INVALID, "index", name, .merge_key = explanation,
                              .remedy = "Undo the change to the source, or change the file and run `outdex apply`"};
    AUTO_FREE char *cause = split_off_remedy(explanation, &problem);
    const char *detail = strstr(cause, "the relay cannot follow") ? cause : NULL;

    health_report_add_problem(report, problem, detail, "is invalid in store %s: %s", store,
                              detail ? "the relay meets an error in its table, which the log gives" : cause);
}

static void check_index_in_store(struct health_report *report, const struct index_reading *index, const char *store)
{
    AUTO_FREE char *duration = duration_text(index->stalled_seconds);
    struct problem stalled = {PROBLEM_STALLED,
                              "index",
                              index->name,
                              .remedy = stall_remedy(report->config),
                              .source = index->stalled_source,
                              .merge_key = store};
    struct problem held_up = {
        PROBLEM_TROUBLE, "index", index->name, .merge_key = index->recent_error,
        .remedy = "Remove the cause, which `outdex status` and the log give. The work is tried again by itself"};

    if (index->invalid_because)
        add_invalid(report, index->name, index->invalid_because, store);
    else if (index->recent_error)
        health_report_add_problem(report, held_up, index->recent_error, "is held up by an error in store %s", store);
    else if (index->stalled_seconds * 1000 > (double)report->config->max_lag_ms)
        health_report_add_problem(report, stalled, NULL,
                                  "is being built in store %s, but has not moved for %s with source %s", store,
                                  duration, index->stalled_source);
}

/* `source` is NULL if the file no longer has it. */
static const char *lag_remedy(const struct index_health *index, const struct reading *source,
                              const struct config *config)
{
    if (!source || !reading_is_current(source) || source->source.relayed != TRISTATE_YES)
        return "Bring back the source and its relay; the index then catches up by itself";
    if (index->progress.total)
        return "Its table is being read again, and lag falls when that ends. If that is slow, raise backfill_rate; if "
               "it stands still, read the log of `outdex run`";
    if (config->kafka && source->source.pending > 0)
        return "Changes wait in the outbox, so check that the broker is up. If it is, check that a worker is running, "
               "and look for locks on the index table";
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
    AUTO_FREE char *duration = duration_text(worst.seconds);
    const char *remedy = lag_remedy(index, readings_find(readings, ROLE_SOURCE, worst.source), report->config);
    health_report_add_problem(
        report, (struct problem){PROBLEM_LAG, "index", index->name, .remedy = remedy, .source = worst.source}, NULL,
        "is %s behind source %s", duration, worst.source);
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
        AUTO_FREE char *cause = split_off_remedy(export->error, &problem);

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

/* A daemon rereads its file when a database is added, so these problems last only if it was started with another
 * file. */
static void check_unknown_databases(struct health_report *report, const struct index_health *index)
{
    struct problem problem = {PROBLEM_NOT_APPLIED, "index", index->name,
                              .remedy = "Give every daemon the file that was applied. One whose file is changed in "
                                        "place needs no restart"};

    each (lag, index->lags)
        if (!config_source(report->config, lag->source) && isnan(lag->seconds)) {
            problem.merge_key = lag->source;
            health_report_add_problem(report, problem, NULL, "is fed by source %s, which is not in the file",
                                      lag->source);
        }
    each_name (store, index->stores)
        if (!config_store(report->config, store)) {
            problem.merge_key = store;
            health_report_add_problem(report, problem, NULL, "is kept in store %s, which is not in the file", store);
        }
}

void problems_find(struct health_report *report, struct readings readings)
{
    each (reading, readings)
        check_lineage(report, reading, readings);
    each (reading, readings)
        if (reading->role == ROLE_STORE)
            check_failure(report, reading);
    each (reading, readings)
        if (reading->role == ROLE_SOURCE)
            check_source(report, reading);
    each (reading, readings)
        if (reading_is_current(reading))
            each (index, reading->store.indexes)
                check_index_in_store(report, index, reading->endpoint->name);
    each (index, report->indexes) {
        check_unknown_databases(report, index);
        check_drift(report, index);
        check_duplicates(report, index);
        check_lag(report, index, readings);
        check_export(report, index);
        check_dead_letters(report, index);
    }
}
