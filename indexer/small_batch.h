/* Commits a small batch in one round trip to the store: its statements and its progress are sent together, with no
 * BEGIN and no COMMIT. Under a busy application, nearly all batches are small. */
#pragma once

#include "indexer/target.h"

/* Whether what is left of the batch is so little that COPY would not pay, and has nothing to park. */
bool batch_is_small(struct targets targets);

enum small_outcome {
    SMALL_COMMITTED,
    SMALL_FAILED,
    SMALL_REFUSED_AT_COMMIT, /* as by a deferred constraint. Nothing shows which build is at fault */
};

/* `progress` is the last statement, and `generation` gets its result. If a build's statement fails, this sets
 * `failed`. */
enum small_outcome small_batch_commit(struct targets targets, struct pg *pg, const struct pg_statement *progress,
                                      int64_t *generation, struct target **failed, struct error *error) MUST_CHECK;
