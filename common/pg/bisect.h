/* One bad row fails a whole statement. This finds such rows by halving, so that the others can go on. The relay, the
 * indexer and the audit all use it. */
#pragma once

#include "common/error.h"

struct bisection {
    /* Works on `*count` rows, starting at `first`. It may lower the count if it has no room for them all, which ends
     * the bisection early. A failure must leave nothing behind. */
    bool (*attempt)(void *context, size_t first, size_t *count, struct error *error);
    /* Deals with a row that fails on its own. `error` holds the cause when this is called. */
    bool (*reject)(void *context, size_t row, struct error *error);
    void *context;
    bool runs_user_sql;
};

/* Whether the error may lie in a row's values, rather than in a server. SQL from the file can fail in more ways. */
bool error_may_be_rows_fault(const struct error *error, bool runs_user_sql);

/* Works through `*count` rows, starting at `first`, and leaves in `*count` how many were done or rejected. */
bool bisect(const struct bisection *bisection, size_t first, size_t *count, struct error *error) MUST_CHECK;
