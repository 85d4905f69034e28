#include "monitor/database_problems.h"

#include "common/explanation.h"
#include "common/pg/peer_check.h"

static const double outbox_warning_share = 0.8;
static const char unknown_holder_remedy[] =
    "If this lasts, the log of `outdex run` names the statement, and pg_blocking_pids() gives the session";

static void check_failure(struct health_report *report, const struct reading *reading)
{
    const struct error *failure = &reading->failure;
    struct problem problem = {PROBLEM_UNREACHABLE, role_name(reading->role), reading->endpoint->name,
                              .remedy = failure->remedy, .stops_work = true};

    if (failure->kind == ERROR_USAGE) {
        problem.kind = PROBLEM_NOT_APPLIED;
        health_report_add_problem(report, problem, failure->message, "is not set up as the file says");
    } else if (failure->kind && reading->blockers.count) {
        problem.kind = PROBLEM_LOCK;
        health_report_add_blocker(report, problem, false, "cannot be read because of", reading->blockers.items);
    } else if (failure->kind) {
        problem.remedy = error_is(failure, "42501")
                             ? "As the role that ran `outdex apply`, run `select outdex.grant_run('ROLE')` there, or "
                               "outdex.grant_read() for a role that only looks"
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
    struct problem problem = {PROBLEM_COPY, role_name(reading->role), reading->endpoint->name, .remedy = copy_remedy,
                              .stops_work = true};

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

/* The relay's error may quote a row, so it goes in the problem's detail, which is never served over HTTP. */
static void check_relay_error(struct health_report *report, const struct reading *reading)
{
    const struct source_reading *source = &reading->source;
    const struct kafka_config *kafka = report->config->kafka;
    struct problem problem = {PROBLEM_TROUBLE, "source", reading->endpoint->name, .stops_work = true,
                              .remedy = "Remove the cause, which `outdex status` and the log give. The relay then "
                                        "goes on by itself"};
    AUTO_FREE char *detail = explanation_sentences(source->relay_error);

    if (source->news == RELAY_FAILS) {
        health_report_add_problem(report, problem, detail, "has a relay that is held up by an error");
    } else if (source->news == RELAY_LACKS_BROKER && kafka) {
        problem.kind = PROBLEM_BROKER;
        problem.merge_key = member_text(kafka->properties, "bootstrap.servers");
        problem.remedy = "Check that the brokers are up and can be reached, and their ACLs. Changes are kept, and are "
                         "published when Kafka is back";
        health_report_add_problem(report, problem, detail, "cannot publish to the Kafka broker at %s",
                                  problem.merge_key);
    }
}

/* Whether an index of the table, or with NULL any index, is late or is still waiting for its rows. */
static bool is_table_needed(const struct health_report *report, const char *table)
{
    each (index, report->indexes)
        if ((!table || text_equal(index->table, table)) &&
            (index->state == INDEX_BUILDING || health_report_is_late(report, index)))
            return true;
    return false;
}

/* A migration that locks a table for a moment is normal. So a lock is only a notice until it has made an index late. */
static void check_relay_locks(struct health_report *report, const struct reading *reading)
{
    each (blocker, reading->blockers) {
        struct problem problem = {PROBLEM_LOCK, "source", reading->endpoint->name, .table = blocker->name,
                                  .stops_work = true};

        if (blocker->reason == BLOCKS_RELAY)
            health_report_add_blocker(report, problem, !is_table_needed(report, blocker->name), "is waiting for",
                                      blocker);
        else if (blocker->reason == BLOCKS_NEW_SLOT)
            health_report_add_blocker(report, problem, false, "cannot create its replication slot until the end of",
                                      blocker);
    }
    each_name (table, reading->source.locked_tables) {
        struct problem problem = {
            PROBLEM_LOCK,   "source",          reading->endpoint->name, .remedy = unknown_holder_remedy,
            .table = table, .stops_work = true};

        if (!reading_find_blocker(reading, BLOCKS_RELAY, table) && is_table_needed(report, table))
            health_report_add_problem(report, problem, NULL, "is waiting for a lock in order to read table %s", table);
    }
}

static void check_tenants(struct health_report *report, const struct reading *reading,
                          const struct tenant_problem *group)
{
    const struct blocker *blocker = reading_find_blocker(reading, BLOCKS_TENANT, group->table);
    struct problem problem = {PROBLEM_TENANT,
                              "source",
                              reading->endpoint->name,
                              .remedy = explanation_remedy(group->explanation, "Finish or undo the tenant's migration"),
                              .table = group->table,
                              .stops_work = group->is_locked,
                              .tenants = group};
    AUTO_FREE char *cause = explanation_cause(group->explanation);
    AUTO_FREE char *names = health_names_text(group->tenants, (size_t)group->count);
    AUTO_FREE char *what = text_format("cannot follow all of %s in tenant%s %s: %s", group->table,
                                       group->count == 1 ? "" : "s", names, cause);

    if (group->is_locked && blocker) {
        AUTO_FREE char *waiting = text_format("%s. It is waiting for", what);

        health_report_add_blocker(report, problem, false, waiting, blocker);
    } else {
        health_report_add_problem(report, problem, NULL, "%s", what);
    }
}

static bool has_no_relay(const struct reading *reading)
{
    const struct source_reading *source = &reading->source;

    return reading_is_current(reading) && source->relayed != TRISTATE_YES && source->has_tables &&
           !source->is_between_relays;
}

/* If no source has a relay, the daemon is not running, which is a single problem. */
static void check_relay(struct health_report *report, const struct reading *reading, struct readings readings)
{
    struct problem problem = {PROBLEM_NO_RELAY,
                              "source",
                              reading->endpoint->name,
                              .remedy = "Start `outdex run` with a file that has this source. If it is running, read "
                                        "its log: a relay that cannot publish gives up its lease",
                              .source = reading->endpoint->name,
                              .stops_work = true,
                              .merge_key = report->sources.count > 1 ? "all sources" : NULL};

    if (!has_no_relay(reading))
        return;
    each (other, readings)
        if (other->role == ROLE_SOURCE && !has_no_relay(other))
            problem.merge_key = NULL;
    health_report_add_problem(report, problem, NULL, "has no relay, so its changes wait in the %s%s",
                              reading->source.slot.is_used ? "replication slot" : "outbox",
                              problem.merge_key ? ". No other source has a relay either" : "");
}

static void check_full_slot(struct health_report *report, const struct reading *reading)
{
    const struct slot_reading *slot = &reading->source.slot;
    const struct blocker *blocker = reading_find_blocker(reading, BLOCKS_FULL_SLOT, NULL);
    struct problem problem = {PROBLEM_SLOT,
                              "source",
                              reading->endpoint->name,
                              .source = reading->endpoint->name,
                              .is_catching_up = reading->source.news == RELAY_HAS_RESUMED && !blocker,
                              .remedy = "Check that the relay is running and can publish, or end the server's oldest "
                                        "transaction. If the slot is dropped or passes max_slot_wal_keep_size, the "
                                        "tables need a full refill"};
    AUTO_FREE char *held = health_size_text(slot->held_bytes), *most = health_size_text(slot->most_bytes);
    AUTO_FREE char *what =
        text_format("keeps %s of WAL for the replication slot %s, and max_slot_wal_keep_size is %s%s", held, slot->name,
                    slot->most_bytes ? most : "not set", blocker ? ". The slot cannot move past" : "");

    if (blocker)
        health_report_add_blocker(report, problem, false, what, blocker);
    else
        health_report_add_problem(report, problem, NULL, "%s", what);
}

static void check_slot(struct health_report *report, const struct reading *reading)
{
    const struct slot_reading *slot = &reading->source.slot;
    struct problem problem = {PROBLEM_SLOT, "source", reading->endpoint->name,
                              .remedy = "Run `outdex apply`, which drops it"};
    AUTO_FREE char *held = health_size_text(slot->held_bytes);

    if (!slot->is_used) {
        health_report_add_problem(report, problem, NULL,
                                  "has the replication slot %s, which nothing reads and which holds back %s of WAL",
                                  slot->name, held);
    } else if (slot->is_lost) {
        problem.stops_work = true;
        problem.remedy = "The relay creates it again once the server's open transactions have ended, and refills the "
                         "tables. If that does not happen, read the log of `outdex run`";
        health_report_add_problem(report, problem, NULL, "has lost its replication slot %s", slot->name);
    } else if (slot->held_bytes >= slot->alarm_bytes) {
        check_full_slot(report, reading);
    }
}

static void check_former_slot(struct health_report *report, const struct reading *reading)
{
    const char *slot = reading->source.former_slot;
    AUTO_FREE char *text = text_format("had the replication slot %s on its former primary. If that server runs on as "
                                       "a standby, the slot holds back WAL there",
                                       slot);
    AUTO_FREE char *remedy = text_format("Run `select pg_drop_replication_slot('%s')` on that server if it has the "
                                         "slot, and then `select outdex.forget_former_slot()` here",
                                         slot);

    health_report_add_notice(report,
                             (struct problem){PROBLEM_SLOT, "source", reading->endpoint->name, .remedy = remedy}, text);
}

static void check_outbox(struct health_report *report, const struct reading *reading)
{
    int64_t pending = reading->source.pending, most = report->config->max_outbox;
    struct problem problem = {PROBLEM_OUTBOX,
                              "source",
                              reading->endpoint->name,
                              .source = reading->endpoint->name,
                              .is_catching_up = reading->source.news == RELAY_HAS_RESUMED,
                              .remedy =
                                  "Bring back Kafka, or with no broker the stores, or raise max_outbox. Past that "
                                  "limit the backlog is dropped, and the tables get a full refill"};

    if (pending > 0 && (double)pending >= outbox_warning_share * (double)most)
        health_report_add_problem(report, problem, NULL,
                                  "has %" PRId64 " changes in its outbox, and max_outbox is %" PRId64, pending, most);
}

static void check_source(struct health_report *report, const struct reading *reading, struct readings readings)
{
    check_relay_error(report, reading);
    check_relay_locks(report, reading);
    check_relay(report, reading, readings);
    each (group, reading->source.tenant_problems)
        check_tenants(report, reading, group);
    if (reading->source.slot.name)
        check_slot(report, reading);
    if (reading->source.former_slot)
        check_former_slot(report, reading);
}

/* With no broker, a lock on an index table fills the outbox too. A swap that waits delays no change, since the old
 * build goes on serving. */
static void check_index_locks(struct health_report *report, const struct reading *store,
                              const struct index_reading *part)
{
    const struct blocker *of_worker = reading_find_blocker(store, BLOCKS_WORKER, part->name);
    const struct blocker *blocker = of_worker ? of_worker : reading_find_blocker(store, BLOCKS_SWAP, part->name);
    bool is_late = health_report_is_late(report, health_report_find_index(report, part->name));
    bool is_swap = blocker && !of_worker && part->is_rebuilding;
    struct problem problem = {PROBLEM_LOCK,       "index",
                              part->name,         .remedy = unknown_holder_remedy,
                              .stops_work = true, .is_never_merged = true};
    AUTO_FREE char *what = text_format(is_swap ? "cannot put its new build in service in store %s until the end of"
                                               : "is waiting in store %s for",
                                       store->endpoint->name);

    if (blocker)
        health_report_add_blocker(report, problem, is_swap || !is_late, what, blocker);
    else if (part->is_locked && is_late)
        health_report_add_problem(report, problem, NULL, "%s a lock", what);
}

void database_problems_find(struct health_report *report, struct readings readings)
{
    each (reading, readings)
        check_lineage(report, reading, readings);
    each (reading, readings)
        if (reading->role == ROLE_STORE)
            check_failure(report, reading);
    each (reading, readings)
        if (reading->role == ROLE_SOURCE)
            check_failure(report, reading);
    each (reading, readings)
        if (reading->role == ROLE_STORE && reading_is_current(reading))
            each (index, reading->store.indexes)
                check_index_locks(report, reading, index);
    each (reading, readings)
        if (reading->role == ROLE_SOURCE && reading_is_current(reading))
            check_source(report, reading, readings);
    each (reading, readings)
        if (reading->role == ROLE_SOURCE)
            check_outbox(report, reading);
}
