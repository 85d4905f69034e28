#include "monitor/history.h"

#include "common/clock.h"
#include "common/metrics.h"
#include "monitor/health_json.h"

enum {
    MOST_SAMPLES = 5 * 60 * 1000 / HISTORY_INTERVAL_MS
};

void history_record(json_t *history, const struct health_report *report)
{
    json_t *sources = json_object(), *indexes = json_object();

    each (source, report->sources)
        json_object_set_new(sources, source->name,
                            json_pack("{so sI}", "pending", health_json_count(source->pending), "records",
                                      (json_int_t)metrics_total(METRIC_PUBLISHED, source->name)));
    each (index, report->indexes)
        json_object_set_new(indexes, index->name,
                            json_pack("{so sI}", "lag_seconds", health_json_seconds(index->lag_seconds), "records",
                                      (json_int_t)metrics_total(METRIC_APPLIED, index->name)));
    if (json_array_size(history) == MOST_SAMPLES)
        json_array_remove(history, 0);
    json_array_append_new(
        history, json_pack("{sf so so}", "at", (double)clock_ms() / 1000, "sources", sources, "indexes", indexes));
}
