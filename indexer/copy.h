/* Loads the entries of new rows with COPY, which fills whole pages at once and spares the store its executor. That is
 * possible only where an entry is just some of its row's columns. */
#pragma once

#include "common/pg/pg.h"
#include "indexer/admit.h"

/* Moves the changes that are worth copying to the end, and lowers the count by them. */
bool copy_set_apart(const struct build *build, struct pg *pg, struct change *changes, size_t *count,
                    struct error *error) MUST_CHECK;
bool copy_entries(const struct build *build, struct pg *pg, struct change *changes, size_t count, struct error *error)
    MUST_CHECK;
