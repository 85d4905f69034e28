/* Waiting for the daemons to catch up. */
#pragma once

#include "common/pg/databases.h"

/* Returns once the indexes, which are as fleet_indexes() gives them, are built and hold all that was committed before
 * the call. A negative timeout is none. It fails with ERROR_ANSWER_IS_NO at the timeout, if an index is invalid, and
 * if no daemon is running. `dead_letters`, unless NULL, is an object that gets each index's count. */
bool await_indexes(struct fleet *fleet, const json_t *indexes, int64_t timeout_ms, json_t *dead_letters,
                   struct error *error) MUST_CHECK;

/* Returns once daemons are running for the indexes, and soon fails if none are. */
bool await_daemons(struct fleet *fleet, const json_t *indexes, struct error *error) MUST_CHECK;

void warn_of_dead_letters(const json_t *dead_letters);
