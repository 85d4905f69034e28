#include "cli/command.h"
#include "cli/status/text.h"
#include "common/json.h"
#include "common/task.h"
#include "monitor/health.h"

static void read_once(void *probe)
{
    probe_read(probe);
}

/* All at once, so that several dead servers cost one deadline. */
static json_t *assess(const struct config *config)
{
    size_t count = probe_count(config);
    AUTO_FREE struct probe *probes = allocate(count, sizeof *probes);
    AUTO_FREE struct reading *readings = allocate(count, sizeof *readings);
    AUTO_FREE struct task **tasks = allocate(count, sizeof(void *));

    for (size_t i = 0; i < count; i++) {
        probes[i] = probe_of(config, i);
        tasks[i] = task_start(probes[i].endpoint->name, read_once, &probes[i]);
    }
    for (size_t i = 0; i < count; i++) {
        task_join(tasks[i]);
        readings[i] = probes[i].reading;
    }
    json_t *health = health_assess(config, readings);
    health_compare_file(health, config, readings);
    for (size_t i = 0; i < count; i++)
        probe_finish(&probes[i]);
    return health;
}

static bool reached_a_store(const json_t *health)
{
    each_member (name, store, json_object_get(health, "stores"))
        if (member_flag(store, "reachable"))
            return true;
    return false;
}

static bool status(const struct invocation *invocation, struct error *error)
{
    AUTO_JSON json_t *health = assess(invocation->config);

    if (member_flag(invocation->flags, "json")) {
        json_dumpf(health, stdout, HEALTH_JSON_FORM);
        putchar('\n');
    } else {
        status_print(health);
    }
    /* The report has said it all, so the error has no message. With no store, nothing is known of any index. */
    return member_flag(health, "healthy") ||
           error_set(error, reached_a_store(health) ? ERROR_ANSWER_IS_NO : ERROR_SERVER, "%s", "");
}

const struct command status_command = {
    .name = "status",
    .summary = "Show health, lag, backlog and dead letters, and what to do about each problem",
    .flags = (const struct flag[]){JSON_FLAG, {0}},
    .run = status,
};
