#include "cli/command.h"
#include "common/json.h"
#include "common/log.h"
#include "common/pg/schema.h"
#include "common/task.h"
#include "consumer/consumer.h"
#include "daemon/direct_sink.h"
#include "monitor/monitor.h"
#include "outbox/kafka_sink.h"
#include "outbox/relay.h"

#include <malloc.h>
#include <signal.h>
#include <unistd.h>

enum {
    STOP_SECONDS = 5
};

struct daemon {
    struct steward **stewards;
    struct consumer **consumers;
    struct relay **relays;
    size_t steward_count, consumer_count, relay_count;
};

static bool request_resync(const struct config *config, const char *source, const char *table, int64_t after_version,
                           struct error *error)
{
    if (config_source(config, source))
        return relay_request_resync(config_source(config, source), table, after_version, error);
    error_record(error, ERROR_USAGE, "it needs a resync from source %s, which this process's file lacks", source);
    return error_remedy(error, "Restart it with the file that was applied");
}

static void start_workers(struct daemon *daemon, const struct config *config)
{
    daemon->stewards = allocate(config->store_count, sizeof(void *));
    daemon->consumers = allocate(config->store_count * (size_t)config->workers * 2, sizeof(void *));
    for (size_t i = 0; i < config->store_count; i++) {
        struct steward *steward = steward_start(config, &config->stores[i], request_resync);

        daemon->stewards[daemon->steward_count++] = steward;
        for (int n = 0; config->kafka && n < config->workers; n++) {
            daemon->consumers[daemon->consumer_count++] = consumer_start(config->kafka, steward, INDEXER_BUILT);
            daemon->consumers[daemon->consumer_count++] = consumer_start(config->kafka, steward, INDEXER_BUILDING);
        }
    }
}

static void start_relays(struct daemon *daemon, const struct config *config)
{
    daemon->relays = allocate(config->source_count, sizeof(void *));
    for (const struct endpoint *source = config->sources; source < config->sources + config->source_count; source++) {
        struct sink *sink = config->kafka ? kafka_sink_create(config->kafka, source->name)
                                          : direct_sink_create(source->name, daemon->stewards, daemon->steward_count);

        daemon->relays[daemon->relay_count++] = relay_start(config, source, sink);
    }
}

static void stop_all(struct daemon *daemon)
{
    for (size_t i = 0; i < daemon->relay_count; i++)
        relay_stop(daemon->relays[i]);
    for (size_t i = 0; i < daemon->consumer_count; i++)
        consumer_stop(daemon->consumers[i]);
    for (size_t i = 0; i < daemon->steward_count; i++)
        steward_stop(daemon->stewards[i]);
    free(daemon->relays);
    free(daemon->consumers);
    free(daemon->stewards);
}

/* A call into a library may be stuck on a dead server. Nothing is lost by leaving it. */
static void exit_now(int signal_number)
{
    (void)signal_number;
    _exit(0);
}

/* A database that can never serve is refused now. One that is down is the daemon's to wait for. */
struct check {
    enum role role;
    const struct endpoint *endpoint;
    struct error error;
    struct task *task;
};

static void run_check(void *argument)
{
    struct check *check = argument;

    pg_close(schema_open(check->role, check->endpoint, "check", &check->error));
}

static bool check_databases(const struct config *config, struct error *error)
{
    size_t count = config->source_count + config->store_count;
    AUTO_FREE struct check *checks = allocate(count, sizeof *checks);

    *error = (struct error){0};
    for (size_t i = 0; i < count; i++) {
        checks[i] = i < config->source_count
                        ? (struct check){ROLE_SOURCE, .endpoint = &config->sources[i]}
                        : (struct check){ROLE_STORE, .endpoint = &config->stores[i - config->source_count]};
        checks[i].task = task_start("check", run_check, &checks[i]);
    }
    for (size_t i = 0; i < count; i++) {
        task_join(checks[i].task);
        if (checks[i].error.kind == ERROR_USAGE && !error->kind)
            *error = checks[i].error;
    }
    return !error->kind;
}

static bool check_flags(const struct invocation *invocation, struct error *error)
{
    const char *only = member_text(invocation->flags, "only"), *format = member_text(invocation->flags, "log-format");

    if (only && !text_equal(only, "relay") && !text_equal(only, "worker"))
        return error_set(error, ERROR_USAGE, "--only takes relay or worker, not \"%s\"", only);
    if (text_equal(only, "worker") && !invocation->config->kafka) {
        error_record(error, ERROR_USAGE, "with no broker there is no worker apart from the relay");
        return error_remedy(error, "Leave out --only, or add a `kafka` section");
    }
    if (format && !text_equal(format, "text") && !text_equal(format, "json"))
        return error_set(error, ERROR_USAGE, "--log-format takes text or json, not \"%s\"", format);
    if (text_equal(format, "json") || member_flag(invocation->flags, "json"))
        log_use_json();
    return true;
}

static void await_signal(void *signals)
{
    struct timespec patience = {.tv_sec = 1};

    while (!stop_requested() && sigtimedwait(signals, NULL, &patience) < 0)
        task_pulse();
    signal(SIGALRM, exit_now);
    alarm(STOP_SECONDS);
    stop_request();
}

static bool serve(const struct invocation *invocation, struct error *error)
{
    const struct config *config = invocation->config;
    const char *only = member_text(invocation->flags, "only"), *address = member_text(invocation->flags, "listen");
    struct observer *observer = NULL;
    struct daemon daemon = {0};

    if (!check_databases(config, error))
        return false;
    address = address ? address : config->listen;
    if (!text_equal(address, "none")) {
        observer = observer_start(config, address, error);
        if (!observer)
            return false;
    }
    log_info("outdex", "version %s started, %s", OUTDEX_VERSION, config->kafka ? "with Kafka" : "with no broker");
    if (!text_equal(only, "relay") || !config->kafka)
        start_workers(&daemon, config);
    if (!text_equal(only, "worker"))
        start_relays(&daemon, config);
    task_sleep(INT32_MAX * INT64_C(1000));
    stop_all(&daemon);
    observer_stop(observer);
    log_info("outdex", "stopped");
    return true;
}

static bool run_daemon(const struct invocation *invocation, struct error *error)
{
    sigset_t signals;

    if (!check_flags(invocation, error))
        return false;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    /* Left to itself, glibc raises this, and then every thread keeps the room that its largest rows took. */
    mallopt(M_MMAP_THRESHOLD, 512 << 10);
    mallopt(M_TRIM_THRESHOLD, 4 << 20);
    mallopt(M_MXFAST, 0); /* a batch frees small blocks by the thousand, which fast bins would only merge later */
    json_object_seed(0);
    stop_enable();

    struct task *listener = task_start("signals", await_signal, &signals);
    bool succeeded = serve(invocation, error);
    kill(getpid(), SIGTERM); /* ends the listener, if a failure came first */
    task_join(listener);
    alarm(0);
    return succeeded;
}

const struct command run_command = {
    .name = "run",
    .summary = "Keep the indexes current, until SIGTERM",
    .flags = (const struct flag[]){{"only", "relay|worker", "do one half of the work (needs Kafka)"},
                                   {"listen", "HOST:PORT", "serve metrics, health and the status page here; or `none`"},
                                   {"log-format", "text|json", "the form of each line of the log"},
                                   {"json", NULL, "the same as --log-format json"},
                                   {0}},
    .run = run_daemon,
};
