/* Turns changed rows into changed entries: "these went, and these came". Every write of a batch to an index table goes
 * through this one call.
 *
 * Only the store can evaluate an index's SQL, and only it knows a row's old entries, so both sets are worked out there
 * and never travel to this process. Whatever must follow them does so in the same statement and transaction: see
 * sql/routines/store/entry_changes.sql. */
#pragma once

#include "common/pg/pg.h"
#include "indexer/admit.h"

/* Replaces the entries of the rows, each of which comes once. `applied` gets how many of the changes were newer than
 * what the build had. */
bool entry_changes_apply(const struct build *build, struct pg *pg, const struct change *changes, size_t count,
                         int deadline_seconds, int64_t *applied, struct error *error) MUST_CHECK;
/* Works out the entries that would come, and writes nothing. */
bool entry_changes_evaluate(const struct build *build, struct pg *pg, const struct change *changes, size_t count,
                            struct error *error) MUST_CHECK;
