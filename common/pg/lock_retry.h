/* Our statements have a short lock timeout, so that the application never queues behind them for long. On a busy table,
 * DDL may therefore need several attempts to get its locks. */
#pragma once

#include "common/pg/pg.h"

/* Runs `work` in a transaction, and commits it if `commit` is set. After a lock conflict it starts again, for up to
 * five minutes, or until the time that was given to stop_at(). */
bool transact_retrying_locks(struct pg *pg, bool commit,
                             bool (*work)(struct pg *pg, void *context, struct error *error), void *context,
                             struct error *error) MUST_CHECK;
