#include "common/pg/pg.h"

#include "common/clock.h"
#include "common/embedded.h"
#include "common/json.h"
#include "common/pg/cancel.h"
#include "common/pg/constants.h"
#include "common/pg/state.h"
#include "common/task.h"

#include <poll.h>

enum {
    MOST_PREPARED = 2000,
    CANCEL_MS = 2000, /* how long a cancelled statement gets to end */
};

void pg_close(struct pg *pg)
{
    if (!pg)
        return;
    PQfinish(pg->connection);
    free(pg->url);
    free(pg->purpose);
    buffer_finish(&pg->opening);
    json_decref(pg->prepared);
    free(pg);
}

bool pg_is_pooled(const struct pg *pg)
{
    return pg->pooled;
}

int pg_set_deadline(struct pg *pg, int seconds)
{
    int before = pg->deadline_seconds;

    pg->deadline_seconds = seconds;
    return before;
}

bool pg_connection_failed(struct pg *pg, struct error *error)
{
    const char *message = PQerrorMessage(pg->connection);

    pg->abandoned = true;
    return error_set(error, ERROR_SERVER, "%.*s", (int)strcspn(message, "\n"), message);
}

static const char *field_or_empty(const PGresult *result, int field)
{
    const char *text = PQresultErrorField(result, field);

    return text ? text : "";
}

bool pg_statement_failed(struct pg *pg, const PGresult *result, struct error *error)
{
    const char *sqlstate = field_or_empty(result, PG_DIAG_SQLSTATE);
    bool refusal = text_equal(sqlstate, SQLSTATE_REFUSED);

    if (!*sqlstate)
        return pg_connection_failed(pg, error);
    error_record(error, refusal ? ERROR_USAGE : ERROR_SERVER, "%s", field_or_empty(result, PG_DIAG_MESSAGE_PRIMARY));
    snprintf(error->sqlstate, sizeof error->sqlstate, "%s", sqlstate);
    error->is_raised = text_equal(field_or_empty(result, PG_DIAG_SOURCE_FUNCTION), "exec_stmt_raise");
    error->transient = text_equal(sqlstate, SQLSTATE_FENCED) || pg_is_lock_conflict(error);
    if (refusal)
        error->line = (int)strtol(field_or_empty(result, PG_DIAG_COLUMN_NAME), NULL, 10);
    return error_remedy(error, "%s", field_or_empty(result, PG_DIAG_MESSAGE_HINT));
}

/* A statement is cancelled at its deadline. Behind a pooler, just disconnecting would leave it running with its
 * locks. */
struct deadline {
    int64_t at;
    bool has_cancelled;
};

static bool await_reply(struct pg *pg, struct deadline *deadline, struct error *error)
{
    for (;;) {
        int unsent = PQflush(pg->connection);

        if (unsent < 0)
            return pg_connection_failed(pg, error);
        if (!unsent && !PQisBusy(pg->connection))
            return true;
        if (!task_await(PQsocket(pg->connection), unsent ? POLLIN | POLLOUT : POLLIN, deadline->at)) {
            if (deadline->has_cancelled || (stop_requested() && !pg->pooled)) {
                pg->abandoned = true;
                return error_set(error, ERROR_SERVER, "the server did not answer in time");
            }
            pg_send_cancel(pg->connection);
            *deadline = (struct deadline){clock_ms() + CANCEL_MS, true};
        }
        if (!PQconsumeInput(pg->connection))
            return pg_connection_failed(pg, error);
    }
}

/* If the statement did not end with the cancellation, the request may still be in flight and could cancel a later
 * statement. So the connection cannot be used again. */
static void report_timeout(struct pg *pg, bool has_succeeded, int seconds, struct error *error)
{
    pg->abandoned |= has_succeeded || !error_is(error, "57014");
    error_record(error, ERROR_SERVER, "the server did not answer in time (%d s)", seconds);
    error->timed_out = !pg->abandoned;
    snprintf(error->sqlstate, sizeof error->sqlstate, "%s", error->timed_out ? "57014" : "");
}

/* Reads all results of what was just sent, and returns the last. */
static PGresult *collect(struct pg *pg, const struct pg_statement *statement, struct error *error)
{
    int seconds = statement->deadline_seconds ? statement->deadline_seconds : pg->deadline_seconds;
    struct deadline deadline = {.at = clock_ms() + (int64_t)seconds * 1000};
    PGresult *last = NULL;
    bool succeeded = true;
    struct error later;

    while (await_reply(pg, &deadline, succeeded ? error : &later)) {
        PGresult *result = PQgetResult(pg->connection);

        if (!result && succeeded && !deadline.has_cancelled)
            return last;
        if (!result)
            break;
        if (PQresultStatus(result) == PGRES_SINGLE_TUPLE && statement->on_row)
            statement->on_row(statement->context, result);
        else if (PQresultStatus(result) == PGRES_FATAL_ERROR && succeeded)
            succeeded = pg_statement_failed(pg, result, error);
        PQclear(last);
        last = result;
        if (PQresultStatus(result) == PGRES_COPY_BOTH && !deadline.has_cancelled) /* Replication has started. */
            return last;
        if (PQresultStatus(result) == PGRES_COPY_BOTH)
            break;
        /* libpq queues all the data here, and await_reply() flushes it. */
        if (PQresultStatus(result) == PGRES_COPY_IN &&
            (PQputCopyData(pg->connection, statement->copied_rows.data, (int)statement->copied_rows.length) != 1 ||
             PQputCopyEnd(pg->connection, NULL) != 1)) {
            pg_connection_failed(pg, error);
            break;
        }
    }
    PQclear(last);
    if (deadline.has_cancelled)
        report_timeout(pg, succeeded, seconds, error);
    return NULL;
}

bool pg_reports_read_only(const struct pg *pg)
{
    return text_equal(PQparameterStatus(pg->connection, "default_transaction_read_only"), "on");
}

/* Fails if the server has been made read-only. The server normally reports that by itself, but a pooler may not forward
 * the report, and ALTER DATABASE causes none. So we also ask every few seconds. */
static bool check_writable(struct pg *pg, struct error *error)
{
    bool is_read_only = pg->watches_read_only && pg_reports_read_only(pg);

    if (!is_read_only && pg->read_only_query_due && clock_ms() >= pg->read_only_query_due &&
        PQtransactionStatus(pg->connection) == PQTRANS_IDLE) {
        pg->read_only_query_due = clock_ms() + READ_ONLY_QUERY_MS;
        if (!PQsendQuery(pg->connection, embedded_text("sql/queries/is_made_read_only.sql")))
            return pg_connection_failed(pg, error);
        AUTO_RESULT PGresult *result = collect(pg, &(struct pg_statement){.deadline_seconds = PG_BRIEF_SECONDS}, error);
        if (!result)
            return false;
        is_read_only = text_equal(pg_value(result).data, "t");
    }
    pg->abandoned |= is_read_only;
    return !is_read_only || error_set(error, ERROR_SERVER, "the server has been made read-only");
}

static bool is_usable(struct pg *pg, struct error *error)
{
    return pg->abandoned ? error_set(error, ERROR_SERVER, "the connection is lost") : check_writable(pg, error);
}

static bool collect_only(struct pg *pg, int sent, int deadline_seconds, struct error *error)
{
    if (!sent)
        return pg_connection_failed(pg, error);
    AUTO_RESULT PGresult *result = collect(pg, &(struct pg_statement){.deadline_seconds = deadline_seconds}, error);
    return result != NULL;
}

static bool send_script(struct pg *pg, const char *sql, int deadline_seconds, struct error *error)
{
    return is_usable(pg, error) && collect_only(pg, PQsendQuery(pg->connection, sql), deadline_seconds, error);
}

bool pg_is_lost(const struct pg *pg)
{
    return pg->abandoned || PQstatus(pg->connection) != CONNECTION_OK ||
           (pg->watches_read_only && pg_reports_read_only(pg));
}

bool pg_begin(struct pg *pg, struct error *error)
{
    return send_script(pg, pg->opening.data, PG_BRIEF_SECONDS, error);
}

bool pg_commit(struct pg *pg, struct error *error)
{
    return send_script(pg, "commit", 0, error);
}

void pg_rollback(struct pg *pg)
{
    struct error ignored;

    if (PQtransactionStatus(pg->connection) != PQTRANS_IDLE && !send_script(pg, "rollback", PG_BRIEF_SECONDS, &ignored))
        pg->abandoned = true;
}

/* Behind a pooler the pinned settings exist only inside a transaction, so a single statement is wrapped in one. */
static bool needs_transaction(const struct pg *pg)
{
    return pg->pooled && PQtransactionStatus(pg->connection) == PQTRANS_IDLE;
}

static bool end_transaction(struct pg *pg, bool succeeded, struct error *error)
{
    if (succeeded)
        return pg_commit(pg, error);
    pg_rollback(pg);
    return false;
}

bool pg_script(struct pg *pg, const char *sql, struct error *error)
{
    if (needs_transaction(pg))
        return end_transaction(pg, pg_begin(pg, error) && send_script(pg, sql, 0, error), error);
    return send_script(pg, sql, 0, error);
}

bool pg_run_outside_transaction(struct pg *pg, const char *sql, struct error *error)
{
    return send_script(pg, sql, 0, error);
}

bool pg_copy(struct pg *pg, const char *sql, struct bytes rows, struct error *error)
{
    if (!is_usable(pg, error) || (!PQsendQuery(pg->connection, sql) && !pg_connection_failed(pg, error)))
        return false;
    AUTO_RESULT PGresult *result =
        collect(pg, &(struct pg_statement){.deadline_seconds = PG_BATCH_SECONDS, .copied_rows = rows}, error);
    return result != NULL;
}

static bool make_room_to_prepare(struct pg *pg, size_t count, struct error *error)
{
    if (json_object_size(pg->prepared) + count <= MOST_PREPARED)
        return true;
    json_object_clear(pg->prepared);
    return send_script(pg, "deallocate all", 0, error);
}

static const char *prepared_name(struct pg *pg, const char *sql, struct error *error)
{
    if (json_object_get(pg->prepared, sql))
        return member_text(pg->prepared, sql);
    AUTO_FREE char *name = text_format("outdex_%zu", ++pg->statements_named);
    if (!collect_only(pg, PQsendPrepare(pg->connection, name, sql, 0, NULL), 0, error))
        return NULL;
    json_object_set_new_nocheck(pg->prepared, sql, json_string(name));
    return member_text(pg->prepared, sql);
}

/* `name` is NULL if the statement is not to be prepared. */
static bool prepare(struct pg *pg, const struct pg_statement *statement, const char **name, struct error *error)
{
    bool is_wanted = pg->prepared && !statement->is_short_lived;

    *name = is_wanted ? prepared_name(pg, statement->sql, error) : NULL;
    return *name || !is_wanted;
}

static bool send_query(struct pg *pg, const struct pg_statement *statement, const char *name)
{
    return name ? PQsendQueryPrepared(pg->connection, name, statement->count, statement->values, statement->lengths,
                                      statement->formats, statement->binary_result)
                : PQsendQueryParams(pg->connection, statement->sql, statement->count, NULL, statement->values,
                                    statement->lengths, statement->formats, statement->binary_result);
}

static PGresult *send_statement(struct pg *pg, const struct pg_statement *statement, struct error *error)
{
    const char *name = NULL;

    if (!is_usable(pg, error) || !make_room_to_prepare(pg, 1, error) || !prepare(pg, statement, &name, error))
        return NULL;
    if (!send_query(pg, statement, name) || (statement->on_row && !PQsetSingleRowMode(pg->connection))) {
        pg_connection_failed(pg, error);
        return NULL;
    }
    return collect(pg, statement, error);
}

/* In libpq's pipeline mode, a null follows each statement's result, and one more result ends the transaction. */
static bool collect_group(struct pg *pg, struct pg_group *group, struct error *error)
{
    struct deadline deadline = {.at = clock_ms() + (int64_t)group->deadline_seconds * 1000};
    bool succeeded = true, has_ended = false;
    struct error later;

    while (!has_ended && await_reply(pg, &deadline, succeeded ? error : &later)) {
        AUTO_RESULT PGresult *result = PQgetResult(pg->connection);

        has_ended = result && PQresultStatus(result) == PGRES_PIPELINE_SYNC;
        if (result && succeeded && PQresultStatus(result) == PGRES_FATAL_ERROR)
            succeeded = pg_statement_failed(pg, result, error);
        else if (result && succeeded && !has_ended && group->failed < group->count)
            group->numbers[group->failed++] = pg_value(result).data ? pg_integer(result, 0, 0) : 0;
        if (pg->abandoned || PQstatus(pg->connection) != CONNECTION_OK) {
            pg_connection_failed(pg, succeeded ? error : &later);
            break;
        }
    }
    pg->abandoned |= !has_ended || !PQexitPipelineMode(pg->connection);
    if (deadline.has_cancelled)
        report_timeout(pg, succeeded, group->deadline_seconds, error);
    return succeeded && has_ended && !deadline.has_cancelled;
}

bool pg_execute_group(struct pg *pg, struct pg_group *group, struct error *error)
{
    AUTO_FREE const char **names = allocate(group->count, sizeof *names);

    group->failed = group->count;
    if (!is_usable(pg, error) || !make_room_to_prepare(pg, group->count, error))
        return false;
    for (group->failed = 0; group->failed < group->count; group->failed++)
        if (!prepare(pg, &group->statements[group->failed], &names[group->failed], error))
            return false;

    bool is_sent = PQenterPipelineMode(pg->connection);
    for (size_t i = 0; is_sent && i < group->count; i++)
        is_sent = send_query(pg, &group->statements[i], names[i]);
    if (!is_sent || !PQpipelineSync(pg->connection))
        return pg_connection_failed(pg, error);
    group->failed = 0;
    return collect_group(pg, group, error);
}

PGresult *pg_execute(struct pg *pg, const struct pg_statement *statement, struct error *error)
{
    if (!needs_transaction(pg))
        return send_statement(pg, statement, error);

    PGresult *result = pg_begin(pg, error) ? send_statement(pg, statement, error) : NULL;
    if (end_transaction(pg, result != NULL, error))
        return result;
    PQclear(result);
    return NULL;
}

bool pg_execute_only(struct pg *pg, const struct pg_statement *statement, struct error *error)
{
    AUTO_RESULT PGresult *result = pg_execute(pg, statement, error);

    return result != NULL;
}

bool pg_execute_number(struct pg *pg, const struct pg_statement *statement, int64_t *number, struct error *error)
{
    AUTO_RESULT PGresult *result = pg_execute(pg, statement, error);
    const char *text = pg_value(result).data;

    *number = text ? strtoll(text, NULL, 10) : 0;
    return result != NULL;
}

json_t *pg_execute_json(struct pg *pg, const struct pg_statement *statement, struct error *error)
{
    AUTO_RESULT PGresult *result = pg_execute(pg, statement, error);
    json_error_t fault;

    if (!result)
        return NULL;
    if (!pg_value(result).data)
        return json_null();
    json_t *value = json_loads(pg_value(result).data, JSON_DECODE_ANY, &fault);
    if (!value)
        error_record(error, ERROR_SERVER, "the server's answer is not the JSON expected: %s", fault.text);
    return value;
}
