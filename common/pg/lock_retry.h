/* Our statements have a short lock timeout, so that they never hold the application up for long. On a busy table, DDL
 * therefore needs several tries to get its locks. */
#pragma once

#include "common/pg/pg.h"

/* Runs `work` in a transaction, which it commits or rolls back, until it gets its locks or some minutes have passed. */
bool transact_retrying_locks(struct pg *pg, bool commit,
                             bool (*work)(struct pg *pg, void *context, struct error *error), void *context,
                             struct error *error) MUST_CHECK;
