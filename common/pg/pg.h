/* Runs statements on a PostgreSQL connection that was opened through connect.h. Every wait has a deadline. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#include <inttypes.h>
#include <libpq-fe.h>
#include <stdio.h>

enum {
    PG_BRIEF_SECONDS = 15, /* the deadline unless another is set */
    PG_BATCH_SECONDS = 120,
    PG_BULK_SECONDS = 24 * 3600, /* for one statement over a whole table */
};

struct pg;

void pg_close(struct pg *pg);
bool pg_is_pooled(const struct pg *pg);
/* After a failure, tells whether the connection itself is unusable, as opposed to just the statement having failed. */
bool pg_is_lost(const struct pg *pg);

/* Records libpq's error message, and marks the connection as unusable. Returns false. */
bool pg_connection_failed(struct pg *pg, struct error *error);
/* Sets the deadline for each later statement, and returns the previous deadline. */
int pg_set_deadline(struct pg *pg, int seconds);

bool pg_begin(struct pg *pg, struct error *error) MUST_CHECK;
bool pg_commit(struct pg *pg, struct error *error) MUST_CHECK;
/* Does nothing outside a transaction. If the rollback fails, the next call on the connection fails too. */
void pg_rollback(struct pg *pg);
/* Runs any number of statements. They cannot have parameters. */
bool pg_script(struct pg *pg, const char *sql, struct error *error) MUST_CHECK;
/* For a statement such as CREATE INDEX CONCURRENTLY. Behind a pooler it runs without the pinned settings. */
bool pg_run_outside_transaction(struct pg *pg, const char *sql, struct error *error) MUST_CHECK;

/* Call this when a function or a text search configuration has changed. A cached plan may hold a constant that was
 * worked out with the old definition, and PostgreSQL does not always notice. */
static inline bool pg_forget_plans(struct pg *pg, struct error *error)
{
    return pg_script(pg, "discard plans", error);
}

/* Inside a transaction, runs a COPY FROM STDIN with all of its data. */
bool pg_copy(struct pg *pg, const char *sql, struct bytes rows, struct error *error) MUST_CHECK;

struct pg_statement {
    const char *sql;
    int count;
    const char *const *values;
    const int *lengths, *formats; /* NULL if all values are text */
    bool binary_result;
    bool is_short_lived;                                /* do not prepare it, since this SQL will soon be out of use */
    int deadline_seconds;                               /* 0 for the connection's deadline */
    void (*on_row)(void *context, const PGresult *row); /* if set, it gets each row, and the result has none */
    void *context;
    struct bytes copied_rows; /* for pg_copy() */
};

/* These run a statement, and return its whole result, nothing, a number or JSON. They return NULL or false on failure.
 * The number or JSON is the first value of the result. If that is SQL's NULL or there is no row, it is 0 or JSON's
 * null. */
PGresult *pg_execute(struct pg *pg, const struct pg_statement *statement, struct error *error) MUST_CHECK;
bool pg_execute_only(struct pg *pg, const struct pg_statement *statement, struct error *error) MUST_CHECK;
bool pg_execute_number(struct pg *pg, const struct pg_statement *statement, int64_t *number, struct error *error)
    MUST_CHECK;
json_t *pg_execute_json(struct pg *pg, const struct pg_statement *statement, struct error *error) MUST_CHECK;

/* Statements that are sent together, and run as one transaction. That takes a single round trip. */
struct pg_group {
    const struct pg_statement *statements;
    size_t count;
    int64_t *numbers; /* gets the first value of each statement's result */
    int deadline_seconds;
    size_t failed; /* gets the place of the statement that has failed, or `count` if only the commit has */
};

/* The connection must be outside a transaction, and must not lead through a pooler. */
bool pg_execute_group(struct pg *pg, struct pg_group *group, struct error *error) MUST_CHECK;

/* Like the four above, given the SQL and then its parameters: pg_run(pg, error, "select f($1)", name). */
#define pg_query(pg, error, ...) pg_execute(pg, PG_STATEMENT(__VA_ARGS__), error)
#define pg_run(pg, error, ...) pg_execute_only(pg, PG_STATEMENT(__VA_ARGS__), error)
#define pg_number(pg, number, error, ...) pg_execute_number(pg, PG_STATEMENT(__VA_ARGS__), number, error)
#define pg_json(pg, error, ...) pg_execute_json(pg, PG_STATEMENT(__VA_ARGS__), error)

#define PG_WORDS(...) ((const char *const[]){__VA_ARGS__})
#define PG_STATEMENT(...) \
    pg_statement_of(&(struct pg_statement){0}, PG_WORDS(__VA_ARGS__), sizeof PG_WORDS(__VA_ARGS__))
/* An integer as a parameter. The text lives to the end of the enclosing block. */
#define PG_INTEGER(value) pg_integer_text((char[24]){0}, (int64_t)(value))
#define PG_BOOLEAN(value) ((value) ? "t" : "f")

static inline struct pg_statement *pg_statement_of(struct pg_statement *statement, const char *const *words,
                                                   size_t size)
{
    *statement = (struct pg_statement){.sql = words[0], .count = (int)(size / sizeof *words) - 1, .values = words + 1};
    return statement;
}

static inline const char *pg_integer_text(char text[static 24], int64_t value)
{
    snprintf(text, 24, "%" PRId64, value);
    return text;
}

/* Get `column` from PQfnumber(), or from an enum declared beside the query. SQL's NULL reads as NULL, as bytes with
 * NULL data, or as 0. */
static inline const char *pg_text(const PGresult *result, int row, int column)
{
    return PQgetisnull(result, row, column) ? NULL : PQgetvalue(result, row, column);
}

static inline struct bytes pg_bytes(const PGresult *result, int row, int column)
{
    return (struct bytes){pg_text(result, row, column), (size_t)PQgetlength(result, row, column)};
}

static inline int64_t pg_integer(const PGresult *result, int row, int column)
{
    return strtoll(PQgetvalue(result, row, column), NULL, 10);
}

/* The first value of a result. Its `data` is NULL if the statement failed, or returned NULL or no row. */
static inline struct bytes pg_value(const PGresult *result)
{
    return PQntuples(result) ? pg_bytes(result, 0, 0) : (struct bytes){0};
}

/* Whether the statement hit the lock timeout or a deadlock. Our lock timeout is short, so this is worth retrying. */
static inline bool pg_is_lock_conflict(const struct error *error)
{
    return error_is(error, "55P03") || error_is(error, "40P01");
}

/* Whether the server could not be reached, or was starting or stopping. */
static inline bool pg_is_outage(const struct error *error)
{
    return error->kind == ERROR_SERVER && (!*error->sqlstate || error_is(error, "08") || error_is(error, "57P"));
}

static inline void pg_close_at_exit(struct pg **pg)
{
    pg_close(*pg);
}

static inline void pg_clear_at_exit(PGresult **result)
{
    PQclear(*result);
}

#define AUTO_PG __attribute__((cleanup(pg_close_at_exit)))
#define AUTO_RESULT __attribute__((cleanup(pg_clear_at_exit)))
