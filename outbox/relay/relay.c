#include "outbox/relay/relay.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/task.h"
#include "outbox/notes.h"
#include "outbox/refill/follow.h"
#include "outbox/relay/cycle.h"
#include "outbox/relay/jobs.h"
#include "outbox/relay/kept_columns.h"
#include "outbox/relay/lagging.h"
#include "outbox/relay/takeover.h"
#include "outbox/timing.h"

struct relay {
    const struct config *config;
    const struct endpoint *source;
    char *subject;
    struct sink *sink;
    struct capture *capture;
    struct lease *lease;
    struct heartbeats *heartbeats;
    struct listings *listings;
    struct kept_columns *kept_columns;
    struct task *task;
    struct retry retry;
    int64_t logged_epoch;
    int64_t failing_since;
};

/* All that a relay knows from taking the lead until anything fails. None of it is kept after that. The next leadership
 * starts from the changes that have not been acknowledged, and from the saved cursors of the refills. */
struct leadership {
    struct tables tables;
    struct publisher publisher;
    struct scheduler scheduler;
    struct fingerprints fingerprints;
    struct cycles cycles;
    struct refills refills;
    struct jobs jobs;
};

static bool begin_leadership(struct relay *relay, struct leadership *leadership, struct error *error)
{
    struct publisher *publisher = &leadership->publisher;

    publisher->pg = leadership->tables.pg = schema_open(ROLE_SOURCE, relay->source, "relay", error);
    if (!publisher->pg || !pg_reuse_plans(publisher->pg, error) ||
        !take_over_source(relay->config, publisher, &leadership->fingerprints, error))
        return false;
    if (relay->logged_epoch != publisher->epoch)
        log_info(relay->subject, "this process now relays it");
    relay->logged_epoch = publisher->epoch;
    relay->capture->rewind(relay->capture);
    leadership->scheduler = scheduler_start(relay->config->backfill_rate, clock_ms());
    return true;
}

static bool run_cycle(struct relay *relay, struct leadership *leadership, struct error *error)
{
    if (!follow_paused_tables(&leadership->tables, error) || !cycle_run(&leadership->cycles, error))
        return false;
    kept_columns_watch(relay->kept_columns, leadership->tables.has_kept_columns);
    return true;
}

static bool run_job(struct leadership *leadership, const struct decision *decision, struct error *error)
{
    int64_t rows = 0;

    if (!jobs_run(&leadership->jobs, decision, &rows, error))
        return false;
    scheduler_note_job(&leadership->scheduler, &leadership->jobs.items[decision->job], rows);
    scheduler_note_lag(&leadership->scheduler, lagging_is_any_catching_up(&leadership->tables));
    return true;
}

static bool is_leading(const struct relay *relay, const struct leadership *leadership)
{
    return task_sleep(0) && lease_epoch(relay->lease) == leadership->publisher.epoch &&
           relay->sink->state(relay->sink) != SINK_RECOVERED;
}

/* The relay's main loop. Returns true if the leadership ends with no failure. */
static bool relay_changes(struct relay *relay, struct leadership *leadership, struct error *error)
{
    struct jobs *jobs = &leadership->jobs;

    for (int64_t cycles = 0; is_leading(relay, leadership);) {
        int64_t now = clock_ms();

        jobs_describe(jobs, now);
        struct decision decision =
            scheduler_next(&leadership->scheduler, jobs->items, jobs->count, leadership->tables.has_news, now);

        switch (decision.action) {
        case ACTION_CYCLE:
            if (cycles == 1)
                relay_note(leadership->tables.pg, leadership->tables.epoch, 0, RELAY_NOTE_RESUMED, NULL);
            if (cycles++ > 0) { /* A whole cycle and the jobs after it have worked. */
                retry_succeeded(&relay->retry, relay->subject);
                relay->failing_since = 0;
            }
            if (!run_cycle(relay, leadership, error))
                return false;
            break;
        case ACTION_JOB:
            if (!run_job(leadership, &decision, error))
                return false;
            break;
        case ACTION_PAUSE:
            if (decision.wakes_on_change)
                relay->capture->await(relay->capture, decision.until - now);
            else
                task_sleep(decision.until - now);
            break;
        }
    }
    return true;
}

static bool lead(struct relay *relay, int64_t epoch, struct error *error)
{
    struct leadership leadership = {
        .tables = {.subject = relay->subject, .epoch = epoch},
        .publisher = {relay->source->name, .epoch = epoch, .tables = &leadership.tables, .sink = relay->sink,
                      .heartbeats = relay->heartbeats},
        .cycles = {relay->capture, &leadership.publisher, &leadership.scheduler,
                   .fingerprints = &leadership.fingerprints},
        .refills = {&leadership.publisher, relay->listings, .purge = {.kafka = relay->config->kafka}},
        .jobs = {relay->capture, .refills = &leadership.refills}};
    bool ended_well = begin_leadership(relay, &leadership, error) && relay_changes(relay, &leadership, error);

    relay->capture->rewind(relay->capture);
    relay->sink->detach(relay->sink);
    kept_columns_watch(relay->kept_columns, false);
    jobs_finish(&leadership.jobs);
    refills_finish(&leadership.refills);
    fingerprints_finish(&leadership.fingerprints);
    publisher_finish(&leadership.publisher);
    tables_finish(&leadership.tables);
    pg_close(leadership.tables.pg);
    return ended_well;
}

static void run_relay(void *argument)
{
    struct relay *relay = argument;
    struct error error;
    int64_t pause = 0;

    while (task_sleep(pause)) {
        bool is_paired = relay->sink->check_pairing(relay->sink, &error);
        int64_t epoch = lease_epoch(relay->lease);

        lease_allow(relay->lease, is_paired);
        pause = STANDBY_MS;
        if (is_paired && (!epoch || lead(relay, epoch, &error))) {
            relay->failing_since = 0;
            continue;
        }
        pause = retry_failed(&relay->retry, relay->subject, &error);
        /* A failure of the sink has already taken a timeout. Any other may be over at the next attempt. */
        if (error.is_from_sink || relay->retry.failures >= FAILURES_BEFORE_NOTE)
            relay_note_failure(relay->config, relay->source, epoch, &error);
        if (!relay->failing_since || !is_paired) {
            relay->failing_since = clock_ms();
        } else if (clock_ms() - relay->failing_since > RESIGN_AFTER_MS) {
            lease_resign(relay->lease);
            relay->failing_since = 0;
        }
    }
}

struct relay *relay_start(const struct config *config, const struct endpoint *source, struct capture *capture,
                          struct sink *sink)
{
    struct relay *relay = allocate(1, sizeof *relay);

    *relay = (struct relay){.config = config,
                            .source = source,
                            .subject = text_format("source %s", source->name),
                            .sink = sink,
                            .capture = capture,
                            .heartbeats = heartbeats_create(config, source->name),
                            .listings = listings_create(config, source->name),
                            .kept_columns = kept_columns_start(config, source),
                            .lease = lease_start(config, source, capture->clean_up, capture)};
    relay->task = task_start(relay->subject, run_relay, relay);
    return relay;
}

void relay_stop(struct relay *relay)
{
    task_join(relay->task);
    lease_stop(relay->lease);
    heartbeats_destroy(relay->heartbeats);
    listings_destroy(relay->listings);
    kept_columns_stop(relay->kept_columns);
    relay->capture->destroy(relay->capture);
    relay->sink->destroy(relay->sink);
    free(relay->subject);
    free(relay);
}

bool relay_request_refill(const struct endpoint *source, const char *table, int64_t after_version, struct error *error)
{
    AUTO_PG struct pg *pg = schema_open(ROLE_SOURCE, source, "refill request", error);

    if (!after_version)
        return pg && pg_run(pg, error, "select outdex.request_mark($1)", table);
    return pg && pg_run(pg, error, "select outdex.request_refill_after($1, $2)", table, PG_INTEGER(after_version));
}
