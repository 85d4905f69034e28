/* The inside of a connection, which only the files of this folder look at. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#include <libpq-fe.h>

struct pg {
    PGconn *connection;
    bool pooled;
    bool abandoned; /* a reply may still be on its way, so nothing more can be sent */
    int deadline_seconds;
    struct buffer opening; /* what starts a transaction: behind a pooler, it repeats the pinned settings */
    json_t *prepared;      /* SQL -> statement name; NULL unless plans are reused */
    size_t statements_named;
};

/* Records the error that a result has. Returns false. */
bool pg_statement_failed(struct pg *pg, const PGresult *result, struct error *error);
