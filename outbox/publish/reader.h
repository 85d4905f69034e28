/* Reads the present state of rows into the publisher's batch, and delivers the batch whenever it is full. Keys come as
 * a binary SQL array. */
#pragma once

#include "outbox/publish/publisher.h"

/* Publishes a slice of the keys after the first `*done`, and adds their number to `*done`. The table's read size says
 * how many. It may be none, if the rows turn out to be slow. If the table cannot be read, this pauses it and succeeds.
 * `is_last` says that the batch is likely to end after these keys, with MARKS_LIVE. */
bool publish_slice(struct publisher *publisher, struct table *table, struct bytes keys, size_t *done, bool is_last,
                   struct error *error) MUST_CHECK;
/* The same for a publisher with no sink. It fails if the table cannot be read. */
bool read_slice(struct publisher *publisher, struct table *table, struct bytes keys, size_t *done, struct error *error)
    MUST_CHECK;

/* Runs a statement with the keys as $1. The statement's own parameters, at most three, become $2 and up. */
PGresult *query_keys(struct pg *pg, struct bytes keys, const struct pg_statement *statement, struct error *error)
    MUST_CHECK;
