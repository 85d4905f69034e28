#include "outbox/relay.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/pg/schema.h"
#include "common/task.h"
#include "outbox/term.h"

enum {
    STANDBY_MS = 50,
    CHANGES_FOR_EACH_MS = 12,
    LONGEST_BUSY_PAUSE_MS = 20,
    LONGEST_IDLE_PAUSE_MS = 50,
    RESIGN_AFTER_MS = 10000,
};

struct relay {
    const struct config *config;
    const struct endpoint *source;
    char *subject;
    struct sink *sink;
    struct keeper *keeper;
    struct task *task;
    struct retry retry;
    int64_t announced_epoch;
    int64_t failing_since;
};

/* These two come before any version is taken, since that would hide the signs. */
static bool detect_lost_history(struct term *term, struct error *error)
{
    AUTO_JSON json_t *versions = json_array();

    for (const struct stream *stream = term->streams; stream < term->streams + term->table_count; stream++) {
        term->last_version = greatest(term->last_version, stream->highest_version);
        json_array_append_new(versions, json_integer(stream->highest_version));
        json_array_append_new(versions, json_integer(least(stream->lowest_version, stream->highest_version)));
    }
    AUTO_FREE char *text = json_text(versions);
    AUTO_RESULT PGresult *is_lost = pg_query(term->pg, error, "select outdex.check_history($1, $2)", text,
                                             PG_BOOLEAN(term->sink->state(term->sink) == SINK_WHOLE));
    if (is_lost && pg_boolean(is_lost, 0, 0))
        log_warning(term->subject, "it is behind what it has published, as after a restore; it will be resynced");
    return is_lost != NULL;
}

static bool detect_lost_records(struct term *term, struct error *error)
{
    for (struct table *table = term->tables; table < term->tables + term->table_count; table++) {
        if (term->streams[table->stream].lowest_version >= term->streams[table->stream].expected_version)
            continue;
        log_warning(table->subject, "the next stage has lost records that it had taken; it will be resynced");
        if (!pg_run(term->pg, error, "select outdex.resync_from_scratch($1, true)", PG_INTEGER(table->id)))
            return false;
    }
    return true;
}

static bool take_office(struct relay *relay, struct term *term, struct error *error)
{
    term->pg = schema_open(ROLE_SOURCE, relay->source, "relay", error);
    if (!term->pg || !pg_reuse_plans(term->pg, error) ||
        !pg_run(term->pg, error, "select outdex.check_lease($1)", PG_INTEGER(term->epoch)) ||
        !tables_load(term, error) || !term->sink->attach(term->sink, term->streams, term->table_count, error) ||
        !detect_lost_history(term, error) || !detect_lost_records(term, error))
        return false;
    if (relay->announced_epoch != term->epoch)
        log_info(relay->subject, "this process now relays it");
    relay->announced_epoch = term->epoch;
    cycle_start_over(term);
    return true;
}

/* Polls are close together just after a change, when the next is likeliest. Under heavy load they draw apart again,
 * since a larger batch costs the servers less for each row. */
static int64_t pause_after(int64_t changes, int64_t idle_ms)
{
    if (changes)
        return changes >= BATCH_RECORDS ? 0 : least(changes / CHANGES_FOR_EACH_MS, LONGEST_BUSY_PAUSE_MS);
    return least(1 + idle_ms / 16, LONGEST_IDLE_PAUSE_MS);
}

/* Returns true if the term ends with no failure. */
static bool serve(struct relay *relay, struct term *term, struct error *error)
{
    int64_t busy_at = clock_ms();

    while (keeper_epoch(term->keeper) == term->epoch && term->sink->state(term->sink) != SINK_RECOVERED) {
        bool is_resyncing = false, is_table_back = false;
        int64_t changes = 0;

        if (!tables_bring_back(term, &is_table_back, error))
            return false;
        if (is_table_back)
            cycle_start_over(term);
        if (!cycle_run(term, &changes, error) || !resync_step(term, &is_resyncing, error))
            return false;
        retry_succeeded(&relay->retry, relay->subject);
        relay->failing_since = 0;
        if (changes)
            busy_at = clock_ms();
        if (!is_resyncing && !term->wants_cover && !task_sleep(pause_after(changes, clock_ms() - busy_at)))
            break;
    }
    return true;
}

static bool hold_term(struct relay *relay, int64_t epoch, struct error *error)
{
    struct term term = {.config = relay->config,
                        .source = relay->source->name,
                        .subject = relay->subject,
                        .keeper = relay->keeper,
                        .sink = relay->sink,
                        .epoch = epoch,
                        .resync_paid_until = clock_ms()};
    bool ended_well = take_office(relay, &term, error) && serve(relay, &term, error);

    relay->sink->detach(relay->sink);
    tables_finish(&term);
    batch_finish(&term.batch);
    free(term.previous.snapshot);
    free(term.present.snapshot);
    pg_close(term.pg);
    return ended_well;
}

static void run_relay(void *argument)
{
    struct relay *relay = argument;
    struct error error;
    int64_t pause = 0;

    while (task_sleep(pause)) {
        int64_t epoch = keeper_epoch(relay->keeper);

        pause = STANDBY_MS;
        if (!epoch || hold_term(relay, epoch, &error)) {
            relay->failing_since = 0;
            continue;
        }
        pause = retry_failed(&relay->retry, relay->subject, &error);
        if (!relay->failing_since) {
            relay->failing_since = clock_ms();
        } else if (clock_ms() - relay->failing_since > RESIGN_AFTER_MS) {
            keeper_resign(relay->keeper);
            relay->failing_since = 0;
        }
    }
}

struct relay *relay_start(const struct config *config, const struct endpoint *source, struct sink *sink)
{
    struct relay *relay = allocate(1, sizeof *relay);

    *relay = (struct relay){.config = config,
                            .source = source,
                            .subject = text_format("source %s", source->name),
                            .sink = sink,
                            .keeper = keeper_start(config, source)};
    relay->task = task_start(relay->subject, run_relay, relay);
    return relay;
}

void relay_stop(struct relay *relay)
{
    task_join(relay->task);
    keeper_stop(relay->keeper);
    relay->sink->destroy(relay->sink);
    free(relay->subject);
    free(relay);
}

bool relay_request_resync(const struct endpoint *source, const char *table, int64_t after_version, struct error *error)
{
    AUTO_PG struct pg *pg = schema_open(ROLE_SOURCE, source, "steward", error);

    return pg && pg_run(pg, error, "select outdex.request_resync($1, $2)", table, PG_INTEGER(after_version));
}
