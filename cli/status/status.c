#include "cli/command.h"
#include "cli/status/text.h"
#include "common/task.h"
#include "monitor/health.h"
#include "monitor/health_json.h"
#include "monitor/probe.h"

static void read_once(void *argument)
{
    struct reading *reading = argument;
    struct probe probe = {reading->role, .endpoint = reading->endpoint};

    *reading = probe_read(&probe);
    probe_finish(&probe);
}

/* Probes all databases in parallel, so that several dead servers cost only one timeout. */
static struct readings read_all(const struct config *config)
{
    struct readings readings = readings_of(config);
    AUTO_FREE struct task **tasks = allocate(readings.count, sizeof(void *));

    for (size_t i = 0; i < readings.count; i++)
        tasks[i] = task_start(readings.items[i].endpoint->name, read_once, &readings.items[i]);
    for (size_t i = 0; i < readings.count; i++)
        task_join(tasks[i]);
    return readings;
}

static bool reached_a_store(const struct health_report *report)
{
    each (store, report->stores)
        if (store->reachable == TRISTATE_YES)
            return true;
    return false;
}

static bool status(const struct invocation *invocation, struct error *error)
{
    struct readings readings = read_all(invocation->config);
    struct health_report report = health_assess(invocation->config, readings);

    if (flag_is_set(invocation, "json")) {
        AUTO_JSON json_t *json = health_json(&report, true);

        json_dumpf(json, stdout, HEALTH_JSON_FORM);
        putchar('\n');
    } else {
        status_print(&report);
    }
    /* The error has no message, since the report has listed the problems. If no store answered, nothing is known about
     * any index, so the exit status reports a server failure. */
    bool is_healthy = report.healthy == TRISTATE_YES ||
                      error_set(error, reached_a_store(&report) ? ERROR_ANSWER_IS_NO : ERROR_SERVER, "%s", "");
    health_report_finish(&report);
    readings_finish(&readings);
    return is_healthy;
}

const struct command status_command = {
    .name = "status",
    .summary = "Show health, lag, backlog and dead letters, and what to do about each problem",
    .flags = (const struct flag[]){JSON_FLAG, {0}},
    .run = status,
};
