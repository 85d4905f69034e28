/* Writes a batch's changes to one build, and parks as dead letters those that it refuses. */
#pragma once

#include "common/pg/pg.h"
#include "indexer/admit.h"

struct write_counts {
    int64_t applied, superseded, parked;
    char parked_sqlstate[6]; /* of one that was parked */
};

/* Call it inside a transaction. Savepoints cost time, so the records at fault are looked for only if `should_bisect`.
 */
bool write_changes(struct build *build, struct pg *pg, struct admission *admission, bool should_bisect,
                   struct write_counts *counts, struct error *error) MUST_CHECK;
