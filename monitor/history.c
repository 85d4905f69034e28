#include "monitor/history.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/metrics.h"

enum {
    MOST_SAMPLES = 5 * 60 * 1000 / HISTORY_INTERVAL_MS
};

static json_t *sample_each(const json_t *things, const char *figure, enum metric records)
{
    json_t *samples = json_object();

    each_member (name, thing, things)
        json_object_set_new(samples, name,
                            json_pack("{s:O, s:I}", figure, json_object_get(thing, figure), "records",
                                      (json_int_t)metrics_total(records, name)));
    return samples;
}

void history_record(json_t *history, const json_t *health)
{
    if (json_array_size(history) == MOST_SAMPLES)
        json_array_remove(history, 0);
    json_array_append_new(
        history, json_pack("{s:f, s:o, s:o}", "at", (double)clock_ms() / 1000, "sources",
                           sample_each(json_object_get(health, "sources"), "pending", METRIC_PUBLISHED), "indexes",
                           sample_each(json_object_get(health, "indexes"), "lag_seconds", METRIC_APPLIED)));
}
