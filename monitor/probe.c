#include "monitor/probe.h"

#include "common/clock.h"
#include "common/pg/damage.h"

enum {
    DEADLINE_SECONDS = 5,
    LOCK_ATTEMPTS = 12,
    /* Counting costs more as a backlog grows, so each count is followed by a pause this many times as long as it
     * took. */
    PAUSE_FACTOR = 30,
    LONGEST_PAUSE_MS = 60 * 1000,
};

static bool connect_once(struct probe *probe, struct error *error)
{
    if (probe->pg)
        return damage_refuse(probe->pg, probe->role, probe->endpoint, error) || pg_is_lock_conflict(error);
    probe->pg = schema_open(probe->role, probe->endpoint, "status", error);
    if (!probe->pg)
        return false;
    pg_set_deadline(probe->pg, DEADLINE_SECONDS);
    return pg_reuse_plans(probe->pg, error) && pg_pin(probe->pg, "search_path", "pg_catalog, pg_temp", error);
}

/* Retries after a lock timeout. `apply` locks our tables briefly, and that should not show as an unreachable server. */
static json_t *ask(struct probe *probe, const char *routine, struct error *error)
{
    AUTO_FREE char *sql = text_format("select outdex.%s_%s()", role_name(probe->role), routine);
    json_t *answer = NULL;
    int attempts = 0;

    do
        answer = pg_json(probe->pg, error, sql);
    while (!answer && pg_is_lock_conflict(error) && ++attempts < LOCK_ATTEMPTS);
    return answer;
}

static bool read_status(struct probe *probe, struct error *error)
{
    json_t *status = ask(probe, "health", error);

    if (!status)
        return false;
    json_decref(probe->status);
    probe->status = status;
    probe->read_at = clock_ms();
    return true;
}

static bool read_counts(struct probe *probe, struct error *error)
{
    int64_t began = clock_ms();

    if (began < probe->counts_due)
        return true;
    json_decref(probe->counts);
    probe->counts = ask(probe, "counts", error);
    probe->counts_due = clock_ms() + least((clock_ms() - began) * PAUSE_FACTOR, LONGEST_PAUSE_MS);
    return probe->counts != NULL;
}

static bool read_lineage_and_peers(struct probe *probe, struct reading *reading, struct error *error)
{
    return (lineage_read(probe->pg, probe->role, &reading->lineage, error) &&
            peer_view_read(probe->pg, probe->role, true, &reading->view, error)) ||
           pg_is_lock_conflict(error);
}

/* Returns NULL on failure. */
static json_t *read_waits(struct probe *probe, struct error *error)
{
    AUTO_FREE char *wanted = text_format("select * from outdex.%s_waits()", role_name(probe->role));
    json_t *waits = blockers_read(probe->pg, wanted, NULL, error);

    return !waits && pg_is_lock_conflict(error) ? json_array() : waits;
}

/* For a probe that has itself given up waiting for a lock on one of our tables. This reads only catalogs. */
static json_t *read_own_blockers(struct probe *probe)
{
    struct error ignored;

    return blockers_read(probe->pg,
                         "select '', null, outdex.lock_target(r), 'AccessShareLock', null::int "
                         "from unnest(outdex.own_relations()) r",
                         NULL, &ignored);
}

struct reading probe_read(struct probe *probe)
{
    struct reading reading = {probe->role, .endpoint = probe->endpoint};
    struct error error = {0};
    bool is_read = connect_once(probe, &error) && read_status(probe, &error) && read_counts(probe, &error) &&
                   read_lineage_and_peers(probe, &reading, &error);
    AUTO_JSON json_t *waits = is_read ? read_waits(probe, &error) : NULL;

    if (!waits) {
        reading.failure = error;
        if (probe->pg && pg_is_lock_conflict(&error))
            waits = read_own_blockers(probe);

        pg_close(probe->pg);
        probe->pg = NULL;
        json_decref(probe->counts);
        probe->counts = NULL;
    }
    reading.read_at = probe->read_at;
    reading_decode(&reading, probe->status, probe->counts, waits);
    if (!probe->relayed_at || reading.source.relayed == TRISTATE_YES || reading.failure.kind)
        probe->relayed_at = clock_ms();
    reading.source.is_between_relays =
        reading.source.relayed != TRISTATE_YES &&
        (reading.source.is_between_relays || clock_ms() - probe->relayed_at < probe->relay_grace_ms);
    return reading;
}

void probe_finish(struct probe *probe)
{
    pg_close(probe->pg);
    json_decref(probe->status);
    json_decref(probe->counts);
}
