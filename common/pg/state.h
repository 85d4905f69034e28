/* The private state of a connection. Only files in this folder may include this. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#include <libpq-fe.h>

enum {
    READ_ONLY_QUERY_MS = 2000
};

struct pg {
    PGconn *connection;
    char *url, *purpose; /* as it was opened */
    bool pooled;
    bool abandoned; /* a reply may still be on its way, so nothing more can be sent */
    bool watches_read_only;
    int64_t read_only_query_due; /* on clock_ms(); 0 if the server is never asked */
    int deadline_seconds;
    struct buffer opening; /* the SQL that begins a transaction; behind a pooler it repeats the pinned settings */
    json_t *prepared;      /* SQL -> statement name; NULL unless plans are reused */
    size_t statements_named;
};

/* Whether the server last reported default_transaction_read_only as on. This sends nothing. */
bool pg_reports_read_only(const struct pg *pg);

/* Records the error of a failed result. Returns false. */
bool pg_statement_failed(struct pg *pg, const PGresult *result, struct error *error);
