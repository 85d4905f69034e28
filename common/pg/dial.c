/* Only libpq's blocking call goes on to the next host after a timeout. It cannot be interrupted, so it runs on a thread
 * that the caller may walk away from. */
#include "common/pg/dial.h"

#include "common/buffer.h"
#include "common/clock.h"
#include "common/json.h"
#include "common/task.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define DEFAULT_TIMEOUT "10"

enum {
    GRACE_MS = 200,
    LONGEST_MS = 3600 * 1000, /* for what libpq does not time, such as looking up a name */
};

struct attempt {
    char *url, *application;
    bool is_replication;
    _Atomic(PGconn *) connection;
    int done;           /* an eventfd */
    atomic_int holders; /* the caller and the thread; the last to let go frees it */
};

static bool is_endless(const char *timeout)
{
    return strtol(timeout, NULL, 10) <= 0;
}

/* A default that is given as a parameter would override a service file. One in the environment does not. This runs
 * before `main`, since the environment must not change once there are threads. */
__attribute__((constructor)) static void set_default_timeout(void)
{
    const char *timeout = getenv("PGCONNECT_TIMEOUT");

    if (!timeout || is_endless(timeout))
        setenv("PGCONNECT_TIMEOUT", DEFAULT_TIMEOUT, 1);
}

static bool asks_for_no_timeout(const char *url)
{
    PQconninfoOption *options = PQconninfoParse(url, NULL);
    bool asks = false;

    for (const PQconninfoOption *option = options; option && option->keyword; option++)
        if (text_equal(option->keyword, "connect_timeout") && option->val)
            asks = is_endless(option->val);
    PQconninfoFree(options);
    return asks;
}

static void let_go(struct attempt *attempt)
{
    if (atomic_fetch_sub(&attempt->holders, 1) > 1)
        return;
    PQfinish(attempt->connection);
    close(attempt->done);
    free(attempt->url);
    free(attempt->application);
    free(attempt);
}

static void *connect_blocking(void *argument)
{
    struct attempt *attempt = argument;
    const char *timeout = asks_for_no_timeout(attempt->url) ? DEFAULT_TIMEOUT : NULL;
    /* What comes before dbname is a default that the connection string may override. */
    const char *const keywords[] = {
        "keepalives_idle",  "keepalives_interval", "keepalives_count", "tcp_user_timeout", "dbname",
        "application_name", "client_encoding",     "connect_timeout",  "replication",      NULL};
    const char *const values[] = {"10",    "5",          "3",
                                  "30000", attempt->url, attempt->application,
                                  "UTF8",  timeout,      attempt->is_replication ? "database" : NULL,
                                  NULL};

    attempt->connection = PQconnectdbParams(keywords, values, 1);
    eventfd_write(attempt->done, 1);
    let_go(attempt);
    return NULL;
}

/* libpq gives a line for each address that it tried, and indents its advice. */
static void record_failure(const PGconn *connection, struct error *error)
{
    AUTO_FREE char *message = text_copy(PQerrorMessage(connection));
    AUTO_BUFFER struct buffer causes = {0};

    for (char *rest = message, *line = NULL; (line = strsep(&rest, "\n")) != NULL;)
        if (*line && *line != '\t')
            buffer_printf(&causes, "%s%s", causes.data ? "; " : "", line);
    error_record(error, ERROR_SERVER, "%s", causes.data ? causes.data : "no connection");
}

static void exit_at_once(int status, void *unused)
{
    (void)unused;
    fflush(NULL);
    _exit(status);
}

/* The libraries under libpq must not be torn down while a thread is in them, so the process will skip their exit
 * handlers. Those run last first, and the short wait lets the thread register its own before ours. */
static void abandon(const struct attempt *attempt, pthread_t thread)
{
    if (poll(&(struct pollfd){.fd = attempt->done, .events = POLLIN}, 1, GRACE_MS) > 0) {
        pthread_join(thread, NULL);
        return;
    }
    pthread_detach(thread);
    on_exit(exit_at_once, NULL);
}

PGconn *pg_dial(const char *url, const char *application, bool is_replication, struct error *error)
{
    struct attempt *attempt = allocate(1, sizeof *attempt);
    PGconn *connection = NULL;
    pthread_t thread = {0};

    *attempt = (struct attempt){text_copy(url), text_copy(application), is_replication, .done = eventfd(0, EFD_CLOEXEC),
                                .holders = 2};
    int fault = attempt->done < 0 ? errno : pthread_create(&thread, NULL, connect_blocking, attempt);

    if (fault) {
        attempt->holders = 1;
        error_record(error, ERROR_SERVER, "cannot begin to connect: %s", strerror(fault));
    } else if (!task_await(attempt->done, POLLIN, clock_ms() + LONGEST_MS)) {
        abandon(attempt, thread);
        error_record(error, ERROR_SERVER, "gave up waiting for a connection");
    } else {
        pthread_join(thread, NULL);
        if (PQstatus(attempt->connection) == CONNECTION_OK)
            connection = atomic_exchange(&attempt->connection, NULL);
        else
            record_failure(attempt->connection, error);
    }
    let_go(attempt);
    return connection;
}
