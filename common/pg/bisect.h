/* One bad row fails a whole statement. This finds such rows by halving, and then decides by experiment whether the row
 * or the world is at fault. The relay, the indexer and the audit all use it.
 *
 * A row is to blame only if working out its values fails while the same work on no row succeeds, or if writing it
 * breaks a constraint or a size limit. All else is an outage, to be waited out. */
#pragma once

#include "common/error.h"

struct bisection {
    /* Works on `*count` rows, which may be none, starting at `first`. It may lower the count if it has no room for them
     * all, which ends the bisection early. A failure must leave nothing behind. */
    bool (*attempt)(void *context, size_t first, size_t *count, struct error *error);
    /* Deals with a row that is to blame. `error` holds the cause when this is called. */
    bool (*reject)(void *context, size_t row, struct error *error);
    void *context;

    /* Needed if `attempt` writes: it works out the rows' values, and writes nothing. */
    bool (*evaluate)(void *context, size_t first, size_t *count, struct error *error);
    /* Optional. Returns false if there are other rows to try besides this one, and they all fail too. */
    bool (*others_pass)(void *context, size_t row);
};

/* False if the error shows by itself that no row caused it: there was no answer, or another session held a lock. */
bool error_may_be_rows_fault(const struct error *error);

/* Works through `*count` rows, starting at `first`, and leaves in `*count` how many were done or rejected. It fails on
 * an outage. */
bool bisect(const struct bisection *bisection, size_t first, size_t *count, struct error *error) MUST_CHECK;
