#include "daemon/daemon.h"

#include "audit/auditor.h"
#include "common/clock.h"
#include "common/json.h"
#include "common/log.h"
#include "common/task.h"
#include "consumer/consumer.h"
#include "daemon/checks.h"
#include "daemon/config_watch.h"
#include "daemon/direct_sink.h"
#include "daemon/peer_watch.h"
#include "daemon/topic_owners.h"
#include "daemon/watchdog.h"
#include "export/exports.h"
#include "monitor/monitor.h"
#include "outbox/capture/wal.h"
#include "outbox/relay/relay.h"
#include "outbox/sink/kafka_sink.h"

#include <malloc.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

enum {
    STOP_SECONDS = 5,
    CONFIG_WATCH_MS = 500,
    START_MS = 5,
};

/* Set if the daemon is stopping in order to restart. */
static _Atomic(char *const *) next_command_line;

struct daemon {
    struct maintenance **maintenance;
    struct consumer **consumers;
    struct relay **relays;
    struct auditor *auditor;
    struct exports *exports;
    size_t maintenance_count, consumer_count, relay_count;
};

static bool request_refill(const struct config *config, const char *source, const char *table, int64_t after_version,
                           struct error *error)
{
    if (config_source(config, source))
        return relay_request_refill(config_source(config, source), table, after_version, error);
    error_record(error, ERROR_USAGE, "it needs a refill from source %s, which is not in this process's file", source);
    return error_remedy(error, "Restart it with the file that was applied");
}

static void start_workers(struct daemon *daemon, const struct config *config)
{
    daemon->maintenance = allocate(config->store_count, sizeof(void *));
    daemon->consumers = allocate(config->store_count * (size_t)config->workers * 2, sizeof(void *));
    for (size_t i = 0; i < config->store_count; i++) {
        struct maintenance *maintenance = maintenance_start(config, &config->stores[i], request_refill);

        daemon->maintenance[daemon->maintenance_count++] = maintenance;
        for (int n = 0; config->kafka && n < config->workers; n++) {
            daemon->consumers[daemon->consumer_count++] =
                consumer_start(config, maintenance, INDEXER_BUILT, check_topic_owners);
            daemon->consumers[daemon->consumer_count++] =
                consumer_start(config, maintenance, INDEXER_BUILDING, check_topic_owners);
        }
    }
    daemon->auditor = auditor_start(config);
    daemon->exports = exports_start(config, daemon->maintenance, daemon->maintenance_count);
}

static void start_relays(struct daemon *daemon, const struct config *config)
{
    daemon->relays = allocate(config->source_count, sizeof(void *));
    for (const struct endpoint *source = config->sources; source < config->sources + config->source_count; source++) {
        struct sink *sink = config->kafka
                                ? kafka_sink_create(config->kafka, source)
                                : direct_sink_create(config, source, daemon->maintenance, daemon->maintenance_count);

        daemon->relays[daemon->relay_count++] = relay_start(config, source, wal_capture_create(config, source), sink);
    }
}

static void stop_all(struct daemon *daemon)
{
    auditor_stop(daemon->auditor);
    exports_stop(daemon->exports);
    for (size_t i = 0; i < daemon->relay_count; i++)
        relay_stop(daemon->relays[i]);
    for (size_t i = 0; i < daemon->consumer_count; i++)
        consumer_stop(daemon->consumers[i]);
    for (size_t i = 0; i < daemon->maintenance_count; i++)
        maintenance_stop(daemon->maintenance[i]);
    free(daemon->relays);
    free(daemon->consumers);
    free(daemon->maintenance);
}

/* Called if stopping takes too long, as when a library call is stuck on a dead server. Exiting at any moment is
 * safe. */
static void exit_now(int signal_number)
{
    (void)signal_number;
    _exit(0);
}

static sigset_t stop_signals(void)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    return signals;
}

/* Waits for SIGTERM or SIGINT, and runs the watchdog meanwhile. A signal cancels a pending restart. */
static void await_signal(void *watchdog)
{
    sigset_t signals = stop_signals();
    struct timespec timeout = {.tv_sec = 1};
    int restarting_seconds = 0;

    while (sigtimedwait(&signals, NULL, &timeout) < 0) {
        task_keep_alive();
        watchdog_tick(watchdog);
        if (next_command_line && ++restarting_seconds > STOP_SECONDS)
            restart_process(next_command_line);
    }
    next_command_line = NULL;
    signal(SIGALRM, exit_now);
    alarm(STOP_SECONDS);
    stop_request();
}

/* Returns when the daemon should stop or restart. */
static void watch_config_file(const struct config *config, char *const *command_line)
{
    struct config_watch watch = {.config = config};

    while (task_sleep(CONFIG_WATCH_MS))
        if (config_watch_needs_restart(&watch) && !stop_requested()) {
            log_info("outdex", "the file's sources, stores or exports have changed; restarting to use them");
            next_command_line = command_line;
            stop_request();
        }
    config_watch_finish(&watch);
}

static bool serve(const struct config *config, struct daemon_options options, struct error *error)
{
    struct monitor *monitor = NULL;
    struct daemon daemon = {0};
    struct peer_watch *peers = peer_watch_start(config);
    bool can_serve = check_databases(config, error);

    if (can_serve && options.listen) {
        monitor = monitor_start(config, options.listen, error);
        can_serve = monitor != NULL;
    }
    if (!can_serve) {
        peer_watch_stop(peers);
        return false;
    }
    log_info("outdex", "version %s started, %s", OUTDEX_VERSION, config->kafka ? "with Kafka" : "with no broker");
    while (!peer_watch_allows_work(peers) && task_sleep(START_MS))
        continue;
    if (!stop_requested() && (options.runs_workers || !config->kafka))
        start_workers(&daemon, config);
    if (!stop_requested() && options.runs_relays)
        start_relays(&daemon, config);
    watch_config_file(config, options.command_line);
    stop_all(&daemon);
    peer_watch_stop(peers);
    monitor_stop(monitor);
    log_info("outdex", "stopped");
    return true;
}

bool daemon_run(const struct config *config, struct daemon_options options, struct error *error)
{
    sigset_t signals = stop_signals();
    struct watchdog watchdog = {.command_line = options.command_line};

    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    /* Return large blocks to the system when they are freed. By default glibc raises this threshold as it sees large
     * blocks, and then each thread keeps the memory that its largest rows needed. */
    mallopt(M_MMAP_THRESHOLD, 512 << 10);
    mallopt(M_TRIM_THRESHOLD, 4 << 20);
    mallopt(M_MXFAST, 0); /* a batch frees thousands of small blocks, and fast bins only delay merging them */
    /* Each arena keeps the memory of its own peak, and by default nearly every thread would get an arena. With fewer
     * than eight, the threads that work on a backlog wait for each other's locks. */
    mallopt(M_ARENA_MAX, (int)greatest(sysconf(_SC_NPROCESSORS_ONLN), 8));
    json_object_seed(0);
    stop_enable();

    struct task *listener = task_start("signals", await_signal, &watchdog);
    bool succeeded = serve(config, options, error);
    char *const *command_line = next_command_line;
    if (command_line)
        restart_process(command_line);
    kill(getpid(), SIGTERM); /* ends the signal thread if we stopped because of a failure */
    task_join(listener);
    alarm(0);
    return succeeded;
}
