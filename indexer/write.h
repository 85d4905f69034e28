/* Writes a batch's changes to one build, and parks those that the store refuses as dead letters. */
#pragma once

#include "common/pg/pg.h"
#include "indexer/admit.h"

struct write_counts {
    int64_t applied, superseded, parked;
    char parked_sqlstate[6]; /* of the first record that was parked */
};

/* Call it inside a transaction. Searching for the records at fault needs savepoints, which cost time. So the caller
 * first tries without `should_bisect`, and only after a failure with it. It may reorder the changes. Several threads
 * may write different changes to one build at once. */
bool write_changes(const struct build *build, struct pg *pg, struct change *changes, size_t count, bool should_bisect,
                   struct write_counts *counts, struct error *error) MUST_CHECK;
