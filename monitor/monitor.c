/* A task for each database keeps its reading fresh. A request only looks at those, so it never waits on a server. */
#include "monitor/monitor.h"

#include "common/embedded.h"
#include "common/json.h"
#include "common/metrics.h"
#include "common/task.h"
#include "monitor/gauges.h"
#include "monitor/health.h"
#include "monitor/history.h"
#include "monitor/http.h"

#include <microhttpd.h>
#include <pthread.h>

enum {
    RECONNECT_MS = 2000,
    /* Longer than any call that blocks a task without a sign of life, such as one into librdkafka or the resolver. */
    LONGEST_SILENCE_MS = 120 * 1000,
};

struct watch {
    struct observer *observer;
    size_t number;
    struct task *task;
};

struct observer {
    const struct config *config;
    struct http *http;
    struct watch *watches;
    struct task *historian;
    pthread_mutex_t lock; /* over the two below */
    struct reading *readings;
    json_t *history;
};

static void watch_database(void *argument)
{
    const struct watch *watch = argument;
    struct observer *observer = watch->observer;
    struct probe probe = probe_of(observer->config, watch->number);
    bool succeeded = false;

    do {
        succeeded = probe_read(&probe);
        pthread_mutex_lock(&observer->lock);
        reading_copy(&observer->readings[watch->number], &probe.reading);
        pthread_mutex_unlock(&observer->lock);
    } while (task_sleep(succeeded ? PROBE_INTERVAL_MS : RECONNECT_MS));
    probe_finish(&probe);
}

static bool has_asked_all(const struct observer *observer)
{
    for (size_t i = 0; i < probe_count(observer->config); i++)
        if (!observer->readings[i].report && !observer->readings[i].failure.kind)
            return false;
    return true;
}

static json_t *assess(struct observer *observer)
{
    pthread_mutex_lock(&observer->lock);
    json_t *health = health_assess(observer->config, observer->readings);
    /* Finding no problem means nothing before every database has been asked. */
    if (member_flag(health, "healthy") && !has_asked_all(observer))
        json_object_set_new(health, "healthy", json_null());
    pthread_mutex_unlock(&observer->lock);
    health_redact(health);
    return health;
}

static void keep_history(void *argument)
{
    struct observer *observer = argument;

    do {
        AUTO_JSON json_t *health = assess(observer);

        pthread_mutex_lock(&observer->lock);
        history_record(observer->history, health);
        pthread_mutex_unlock(&observer->lock);
    } while (task_sleep(HISTORY_INTERVAL_MS));
}

static void serve_metrics(struct observer *observer, struct http_reply *reply)
{
    AUTO_JSON json_t *health = assess(observer);

    reply->type = "text/plain; version=0.0.4; charset=utf-8";
    gauges_write(&reply->body, health);
    metrics_write(&reply->body);
}

static void serve_status(struct observer *observer, struct http_reply *reply)
{
    AUTO_JSON json_t *health = assess(observer);

    pthread_mutex_lock(&observer->lock);
    json_object_set_new(health, "history", json_copy(observer->history));
    pthread_mutex_unlock(&observer->lock);
    json_object_set_new(health, "version", json_string(OUTDEX_VERSION));

    AUTO_FREE char *text = json_dumps(health, HEALTH_JSON_FORM);
    reply->type = "application/json";
    buffer_printf(&reply->body, "%s\n", text);
}

static void serve_liveness(struct observer *observer, struct http_reply *reply)
{
    AUTO_FREE char *silent = task_silent_for(LONGEST_SILENCE_MS);

    (void)observer;
    if (silent) {
        reply->status = MHD_HTTP_SERVICE_UNAVAILABLE;
        buffer_printf(&reply->body, "%s has hung; restart this process\n", silent);
    } else {
        buffer_printf(&reply->body, "ok\n");
    }
}

static void serve_readiness(struct observer *observer, struct http_reply *reply)
{
    if (stop_requested()) {
        reply->status = MHD_HTTP_SERVICE_UNAVAILABLE;
        buffer_printf(&reply->body, "stopping\n");
    } else {
        serve_liveness(observer, reply);
    }
}

static const struct route {
    const char *path;
    void (*serve)(struct observer *observer, struct http_reply *reply);
    const char *file, *type; /* if there is no function */
} routes[] = {
    {"/metrics", .serve = serve_metrics},
    {"/healthz", .serve = serve_liveness},
    {"/readyz", .serve = serve_readiness},
    {"/status.json", .serve = serve_status},
    {"/", .file = "monitor/page/status.html", .type = "text/html; charset=utf-8"},
    {"/status.css", .file = "monitor/page/status.css", .type = "text/css; charset=utf-8"},
    {"/status.js", .file = "monitor/page/status.js", .type = "text/javascript; charset=utf-8"},
};

static void serve(void *observer, const char *path, struct http_reply *reply)
{
    for (const struct route *route = routes; route < routes + COUNT_OF(routes); route++) {
        if (!text_equal(path, route->path))
            continue;
        if (route->serve) {
            route->serve(observer, reply);
        } else {
            reply->type = route->type;
            buffer_printf(&reply->body, "%s", embedded_text(route->file));
        }
        return;
    }
    reply->status = MHD_HTTP_NOT_FOUND;
    buffer_printf(&reply->body, "no such page; try /, /metrics, /healthz or /readyz\n");
}

struct observer *observer_start(const struct config *config, const char *address, struct error *error)
{
    struct observer *observer = allocate(1, sizeof *observer);

    observer->config = config;
    observer->watches = allocate(probe_count(config), sizeof *observer->watches);
    observer->readings = allocate(probe_count(config), sizeof *observer->readings);
    observer->history = json_array();
    pthread_mutex_init(&observer->lock, NULL);
    observer->http = http_start(address, serve, observer, error);
    if (!observer->http) {
        observer_stop(observer);
        return NULL;
    }
    for (size_t i = 0; i < probe_count(config); i++) {
        observer->watches[i] = (struct watch){.observer = observer, .number = i};
        observer->watches[i].task = task_start("a status probe", watch_database, &observer->watches[i]);
    }
    observer->historian = task_start("the status history", keep_history, observer);
    return observer;
}

void observer_stop(struct observer *observer)
{
    if (!observer)
        return;
    http_stop(observer->http);
    task_join(observer->historian);
    for (size_t i = 0; i < probe_count(observer->config); i++)
        task_join(observer->watches[i].task);
    for (size_t i = 0; i < probe_count(observer->config); i++)
        reading_finish(&observer->readings[i]);
    pthread_mutex_destroy(&observer->lock);
    json_decref(observer->history);
    free(observer->readings);
    free(observer->watches);
    free(observer);
}
