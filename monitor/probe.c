#include "monitor/probe.h"

#include "common/clock.h"
#include "common/embedded.h"
#include "common/json.h"

enum {
    DEADLINE_SECONDS = 5,
    LOCK_ATTEMPTS = 12,
    /* Counting costs more as a backlog grows, so each count is followed by a rest this many times as long. */
    REST_FACTOR = 30,
    LONGEST_REST_MS = 60 * 1000,
};

struct probe probe_of(const struct config *config, size_t number)
{
    if (number < config->source_count)
        return (struct probe){.role = ROLE_SOURCE, .endpoint = &config->sources[number]};
    return (struct probe){.role = ROLE_STORE, .endpoint = &config->stores[number - config->source_count]};
}

static bool connect_once(struct probe *probe, struct error *error)
{
    if (probe->pg)
        return true;
    probe->pg = schema_open(probe->role, probe->endpoint, "status", error);
    if (!probe->pg)
        return false;
    pg_set_deadline(probe->pg, DEADLINE_SECONDS);
    return pg_reuse_plans(probe->pg, error) && pg_pin(probe->pg, "search_path", "pg_catalog, pg_temp", error);
}

/* `apply` locks our tables for a moment, which is no fault of the server. */
static json_t *ask(struct probe *probe, const char *suffix, struct error *error)
{
    AUTO_FREE char *path = text_format("sql/queries/health_%s%s.sql", role_name(probe->role), suffix);
    json_t *answer = NULL;
    int attempts = 0;

    do
        answer = pg_json(probe->pg, error, embedded_text(path));
    while (!answer && pg_gave_way(error) && ++attempts < LOCK_ATTEMPTS);
    return answer;
}

static bool read_report(struct probe *probe, struct error *error)
{
    json_t *report = ask(probe, "", error);

    if (!report)
        return false;
    json_decref(probe->reading.report);
    probe->reading.report = report;
    probe->reading.read_at = clock_ms();
    return true;
}

static bool read_counts(struct probe *probe, struct error *error)
{
    int64_t began = clock_ms();

    if (began < probe->counts_due)
        return true;
    json_decref(probe->reading.counts);
    probe->reading.counts = ask(probe, "_counts", error);
    probe->counts_due = clock_ms() + least((clock_ms() - began) * REST_FACTOR, LONGEST_REST_MS);
    return probe->reading.counts != NULL;
}

bool probe_read(struct probe *probe)
{
    struct error error = {0};
    bool succeeded = connect_once(probe, &error) && read_report(probe, &error) && read_counts(probe, &error);

    probe->reading.failure = succeeded ? (struct error){0} : error;
    if (!succeeded) {
        pg_close(probe->pg);
        probe->pg = NULL;
        json_decref(probe->reading.counts);
        probe->reading.counts = NULL;
    }
    return succeeded;
}

void probe_finish(struct probe *probe)
{
    pg_close(probe->pg);
    reading_finish(&probe->reading);
}

void reading_copy(struct reading *to, const struct reading *from)
{
    reading_finish(to);
    *to = *from;
    json_incref(to->report);
    json_incref(to->counts);
}

void reading_finish(struct reading *reading)
{
    json_decref(reading->report);
    json_decref(reading->counts);
}
