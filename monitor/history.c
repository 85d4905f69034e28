#include "monitor/history.h"

#include "common/clock.h"
#include "common/metrics.h"
#include "monitor/health_json.h"
#include "monitor/probe.h"

enum {
    SHORTEST_INTERVAL_MS = 3000,
    SPAN_MS = 5 * 60 * 1000,
};

int64_t history_interval_ms(const struct config *config)
{
    return greatest(SHORTEST_INTERVAL_MS, probe_interval_ms(config));
}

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
    if ((int64_t)json_array_size(history) >= SPAN_MS / history_interval_ms(report->config))
        json_array_remove(history, 0);
    json_array_append_new(
        history, json_pack("{sf so so}", "at", (double)clock_ms() / 1000, "sources", sources, "indexes", indexes));
}
