/* Each database has a task that refreshes its reading. A request uses only those readings, so it never waits for a
 * server. */
#include "monitor/monitor.h"

#include "common/config/reload.h"
#include "common/embedded.h"
#include "common/metrics.h"
#include "common/task.h"
#include "monitor/gauges.h"
#include "monitor/health.h"
#include "monitor/health_json.h"
#include "monitor/history.h"
#include "monitor/http.h"
#include "monitor/probe.h"

#include <microhttpd.h>
#include <pthread.h>

enum {
    RECONNECT_MS = 2000,
    RELAY_GRACE_MS = 10 * 1000,
};

struct probe_task {
    struct monitor *monitor;
    struct reading *reading; /* the element of monitor->readings that this task updates */
    struct task *task;
};

struct monitor {
    const struct config *config;
    struct http *http;
    LIST_OF(struct probe_task) probe_tasks;
    struct task *history_task;
    struct stat seen;     /* the file when it was last read */
    pthread_mutex_t lock; /* guards all below, and is held while a report borrows from them */
    struct config *file;  /* as `outdex status` would read it now. NULL if it could not be read again */
    struct readings readings;
    json_t *history;
};

static void run_probe(void *argument)
{
    const struct probe_task *task = argument;
    struct probe probe = {task->reading->role, .endpoint = task->reading->endpoint, .relay_grace_ms = RELAY_GRACE_MS};
    struct reading latest;

    do {
        latest = probe_read(&probe);
        pthread_mutex_lock(&task->monitor->lock);
        reading_finish(task->reading);
        *task->reading = latest;
        pthread_mutex_unlock(&task->monitor->lock);
    } while (task_sleep(latest.failure.kind ? RECONNECT_MS : probe_interval_ms(task->monitor->config)));
    probe_finish(&probe);
}

static struct health_report lock_and_assess(struct monitor *monitor)
{
    pthread_mutex_lock(&monitor->lock);
    return health_assess(monitor->file ? monitor->file : monitor->config, monitor->readings);
}

static void finish_and_unlock(struct monitor *monitor, struct health_report *report)
{
    health_report_finish(report);
    pthread_mutex_unlock(&monitor->lock);
}

/* A file that cannot be read leaves the last good contents in place. The daemon logs that failure. */
static void follow_file(struct monitor *monitor)
{
    struct error ignored;
    const char *path = monitor->config->path;
    struct config *fresh = config_has_changed(path, &monitor->seen) ? config_load(path, &ignored) : NULL;

    if (!fresh)
        return;
    pthread_mutex_lock(&monitor->lock);
    config_destroy(monitor->file);
    monitor->file = fresh;
    pthread_mutex_unlock(&monitor->lock);
}

static void record_history(void *argument)
{
    struct monitor *monitor = argument;

    do {
        follow_file(monitor);
        struct health_report report = lock_and_assess(monitor);

        history_record(monitor->history, &report);
        finish_and_unlock(monitor, &report);
    } while (task_sleep(history_interval_ms(monitor->config)));
}

static void serve_metrics(struct monitor *monitor, struct http_reply *reply)
{
    struct health_report report = lock_and_assess(monitor);

    gauges_write(&reply->body, &report);
    finish_and_unlock(monitor, &report);
    metrics_write(&reply->body);
    reply->type = "text/plain; version=0.0.4; charset=utf-8";
}

static void serve_status(struct monitor *monitor, struct http_reply *reply)
{
    struct health_report report = lock_and_assess(monitor);
    AUTO_JSON json_t *health = health_json(&report, false);

    json_object_set_new(health, "history", json_copy(monitor->history));
    finish_and_unlock(monitor, &report);
    json_object_set_new(health, "version", json_string(OUTDEX_VERSION));

    AUTO_FREE char *text = json_dumps(health, HEALTH_JSON_FORM);
    reply->type = "application/json";
    buffer_printf(&reply->body, "%s\n", text);
}

static void serve_liveness(struct monitor *monitor, struct http_reply *reply)
{
    AUTO_FREE char *silent = task_find_hung();

    (void)monitor;
    if (silent) {
        reply->status = MHD_HTTP_SERVICE_UNAVAILABLE;
        buffer_printf(&reply->body, "%s has hung; restart this process\n", silent);
    } else {
        buffer_printf(&reply->body, "ok\n");
    }
}

static void serve_readiness(struct monitor *monitor, struct http_reply *reply)
{
    if (stop_requested()) {
        reply->status = MHD_HTTP_SERVICE_UNAVAILABLE;
        buffer_printf(&reply->body, "stopping\n");
    } else {
        serve_liveness(monitor, reply);
    }
}

static const struct route {
    const char *path;
    void (*serve)(struct monitor *monitor, struct http_reply *reply);
    const char *file, *type; /* an embedded file, if `serve` is NULL */
} routes[] = {
    {"/metrics", .serve = serve_metrics},
    {"/healthz", .serve = serve_liveness},
    {"/readyz", .serve = serve_readiness},
    {"/status.json", .serve = serve_status},
    {"/", .file = "monitor/page/status.html", .type = "text/html; charset=utf-8"},
    {"/status.css", .file = "monitor/page/status.css", .type = "text/css; charset=utf-8"},
    {"/status.js", .file = "monitor/page/status.js", .type = "text/javascript; charset=utf-8"},
    {"/cards.js", .file = "monitor/page/cards.js", .type = "text/javascript; charset=utf-8"},
    {"/figures.js", .file = "monitor/page/figures.js", .type = "text/javascript; charset=utf-8"},
    {"/dom.js", .file = "monitor/page/dom.js", .type = "text/javascript; charset=utf-8"},

};

static void serve(void *monitor, const char *path, struct http_reply *reply)
{
    for (const struct route *route = routes; route < routes + COUNT_OF(routes); route++) {
        if (!text_equal(path, route->path))
            continue;
        if (route->serve) {
            route->serve(monitor, reply);
        } else {
            reply->type = route->type;
            buffer_printf(&reply->body, "%s", embedded_text(route->file));
        }
        return;
    }
    reply->status = MHD_HTTP_NOT_FOUND;
    buffer_printf(&reply->body, "no such page; try /, /metrics, /healthz or /readyz\n");
}

struct monitor *monitor_start(const struct config *config, const char *address, struct error *error)
{
    struct monitor *monitor = allocate(1, sizeof *monitor);

    monitor->config = config;
    monitor->readings = readings_of(config);
    monitor->history = json_array();
    pthread_mutex_init(&monitor->lock, NULL);
    monitor->http = http_start(address, serve, monitor, error);
    if (!monitor->http) {
        monitor_stop(monitor);
        return NULL;
    }
    each (reading, monitor->readings)
        list_add(monitor->probe_tasks, (struct probe_task){monitor, .reading = reading});
    each (probe, monitor->probe_tasks)
        probe->task = task_start("a status probe", run_probe, probe);
    monitor->history_task = task_start("the status history", record_history, monitor);
    return monitor;
}

void monitor_stop(struct monitor *monitor)
{
    if (!monitor)
        return;
    http_stop(monitor->http);
    task_join(monitor->history_task);
    each (probe, monitor->probe_tasks)
        task_join(probe->task);
    readings_finish(&monitor->readings);
    pthread_mutex_destroy(&monitor->lock);
    json_decref(monitor->history);
    config_destroy(monitor->file);
    free(monitor->probe_tasks.items);
    free(monitor);
}
