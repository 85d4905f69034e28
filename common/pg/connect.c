#include "common/pg/connect.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/pg/constants.h"
#include "common/pg/dial.h"
#include "common/pg/options.h"
#include "common/pg/state.h"

enum {
    OLDEST_SERVER = 140000,
    TRANSACTION_TIMEOUT_FROM = 170000,
};

static const char *const pinned_settings[][2] = {
    /* Settings that change the text form of XML and arrays. TEXT_SETTINGS has those for other types. */
    {"xmloption", "content"},
    {"xmlbinary", "base64"},
    {"array_nulls", "on"},
    /* Settings that change what a statement does. */
    {"search_path", "pg_catalog, pg_temp"},
    {"standard_conforming_strings", "on"},
    {"quote_all_identifiers", "off"},
    {"transform_null_equals", "off"},
    {"default_transaction_isolation", "read committed"},
    {"row_security", "off"}, /* a row hidden by a policy must raise an error, or it would look deleted */
    {"synchronous_commit", "on"},
    {"client_min_messages", "error"},
    {"jit", "off"},
    /* Well below deadlock_timeout, so that in a deadlock with the application it is always outdex that gives up. */
    {"lock_timeout", "250ms"},
    /* The client enforces the deadlines for statements. The server must still release the locks of a client that is
     * frozen or gone. */
    {"statement_timeout", "0"},
    {"idle_session_timeout", "0"},
    {"idle_in_transaction_session_timeout", "5s"},
    {"tcp_user_timeout", "10s"},
};

static void ignore_notice(void *context, const char *message)
{
    (void)context;
    (void)message;
}

/* A pooler invents the process id that it reports at start-up, so that id differs from the real backend's. */
static bool detect_pooler(struct pg *pg, struct error *error)
{
    int64_t backend = 0;

    if (!pg_number(pg, &backend, error, "select pg_catalog.pg_backend_pid()"))
        return false;
    pg->pooled = backend != PQbackendPID(pg->connection);
    return true;
}

static void append_setting(struct pg *pg, struct buffer *script, const char *name, const char *value)
{
    char *literal = PQescapeLiteral(pg->connection, value, strlen(value));

    buffer_printf(script, "; select pg_catalog.set_config('%s', %s, %s)", name, literal ? literal : "null",
                  pg->pooled ? "true" : "false");
    PQfreemem(literal);
}

static bool pin_all(struct pg *pg, const char *const settings[][2], size_t count, struct error *error)
{
    AUTO_BUFFER struct buffer script = {0};

    for (size_t i = 0; i < count; i++)
        append_setting(pg, pg->pooled ? &pg->opening : &script, settings[i][0], settings[i][1]);
    return pg->pooled || pg_script(pg, script.data, error);
}

static bool pin_text_settings(struct pg *pg, struct error *error)
{
    AUTO_FREE char *settings = text_copy(TEXT_SETTINGS);
    AUTO_BUFFER struct buffer script = {0};

    for (char *rest = settings; rest;) {
        const char *name = strsep(&rest, "=");

        append_setting(pg, pg->pooled ? &pg->opening : &script, name, strsep(&rest, ";"));
    }
    return pg->pooled || pg_script(pg, script.data, error);
}

bool pg_pin(struct pg *pg, const char *name, const char *value, struct error *error)
{
    return pin_all(pg, (const char *const[][2]){{name, value}}, 1, error);
}

bool pg_reuse_plans(struct pg *pg, struct error *error)
{
    static const char *const settings[][2] = {
        {"plan_cache_mode", "force_generic_plan"},
        {"enable_seqscan", "off"},
        {"enable_bitmapscan", "off"}, /* a plain index scan marks dead entries, so later scans skip them */
        {"max_parallel_workers_per_gather", "0"},
        {"work_mem", "32MB"},
    };

    if (!pg->pooled && !pg->prepared)
        pg->prepared = json_object();
    return pin_all(pg, settings, COUNT_OF(settings), error);
}

void pg_defer_no_constraints(struct pg *pg)
{
    buffer_printf(&pg->opening, "; set constraints all immediate");
}

static bool wants_writable_server(PGconn *connection)
{
    PQconninfoOption *options = PQconninfo(connection);
    bool wants = text_equal(option_value(options, "target_session_attrs"), "read-write");

    PQconninfoFree(options);
    return wants;
}

/* A switchover may leave the old primary running, with its connections open and default_transaction_read_only = on. So
 * we watch that setting. When it turns on, the connection is abandoned, and the next connection goes wherever
 * target_session_attrs leads.
 *
 * A role may also be read-only by default as a guard against mistakes. If libpq has accepted such a session, there is
 * no better server to move to, so we override the default instead. */
static bool watch_read_only(struct pg *pg, bool is_replication, struct error *error)
{
    bool wants_writable = wants_writable_server(pg->connection);

    pg->watches_read_only = wants_writable || !(pg->pooled || pg_reports_read_only(pg));
    if (wants_writable && !is_replication)
        pg->read_only_query_due = clock_ms() + READ_ONLY_QUERY_MS;
    if (pg->watches_read_only)
        return true;
    buffer_printf(&pg->opening, ", read write");
    return pg_pin(pg, "default_transaction_read_only", "off", error);
}

static bool set_up(struct pg *pg, bool is_replication, struct error *error)
{
    struct error unsupported;

    if (!pg->connection)
        return error_remedy(error, "Check that the server is running, and the connection string in the file");
    PQsetNoticeProcessor(pg->connection, ignore_notice, NULL);
    if (PQsetnonblocking(pg->connection, 1) != 0)
        return pg_connection_failed(pg, error);
    if (PQserverVersion(pg->connection) < OLDEST_SERVER)
        return error_set(error, ERROR_USAGE, "the server is older than PostgreSQL 14; upgrade it");
    if ((!is_replication && !detect_pooler(pg, error)) || !watch_read_only(pg, is_replication, error))
        return false;
    /* This timeout ends the session, so turn it off before anything else. */
    if (PQserverVersion(pg->connection) >= TRANSACTION_TIMEOUT_FROM && !pg_pin(pg, "transaction_timeout", "0", error))
        return false;
    if (!pin_all(pg, pinned_settings, COUNT_OF(pinned_settings), error) || !pin_text_settings(pg, error))
        return false;
    /* This setting makes the server end a statement when we disconnect. Some platforms refuse it, which is no error. */
    return pg->pooled || pg_pin(pg, "client_connection_check_interval", "2s", &unsupported) || !pg->abandoned ||
           pg_connection_failed(pg, error);
}

static struct pg *open_connection(const char *url, const char *purpose, bool is_replication, struct error *error)
{
    AUTO_FREE char *application = text_format("outdex %s", purpose);
    struct pg *pg = allocate(1, sizeof *pg);

    pg->url = text_copy(url);
    pg->purpose = text_copy(purpose);
    pg->deadline_seconds = PG_BRIEF_SECONDS;
    buffer_printf(&pg->opening, "begin isolation level read committed");
    pg->connection = pg_dial(url, application, is_replication, error);
    if (set_up(pg, is_replication, error))
        return pg;
    pg_close(pg);
    return NULL;
}

struct pg *pg_open(const char *url, const char *purpose, struct error *error)
{
    return open_connection(url, purpose, false, error);
}

struct pg *pg_open_replication(const char *url, const char *purpose, struct error *error)
{
    return open_connection(url, purpose, true, error);
}
