/* Loads the entries of new rows with COPY, which is faster than INSERT because it fills whole pages at once. That is
 * possible only for an index whose entries are simply some of their rows' columns. */
#pragma once

#include "common/pg/pg.h"
#include "indexer/admit.h"

enum {
    WORTH_COPYING = 200 /* rows */
};

/* Moves the changes that are worth loading with COPY to the end of the array, and lowers `*count` by their number. */
bool copy_set_apart(const struct build *build, struct pg *pg, struct change *changes, size_t *count,
                    struct error *error) MUST_CHECK;
bool copy_entries(const struct build *build, struct pg *pg, struct change *changes, size_t count, struct error *error)
    MUST_CHECK;
