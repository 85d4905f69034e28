/* The inside of a connection, which only the files of this folder look at. */
#pragma once

#include "common/buffer.h"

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
