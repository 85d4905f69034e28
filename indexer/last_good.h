/* For each index, one record that this process has applied. If that can no longer be evaluated, an error is not the
 * fault of the record that met it. It outlives connections and indexers, since each failure ends those. */
#pragma once

#include "indexer/admit.h"

/* Keeps a copy of one of the changes, all of which have been applied, if any will do. */
void last_good_keep(const struct build *build, const struct change *changes, size_t count);

struct last_good {
    struct buffer key, value;
    struct arrival arrival;
};

/* Returns false if there is none with all the build's inputs. Either way `good` must be finished. */
bool last_good_find(const struct build *build, struct last_good *good);
void last_good_finish(struct last_good *good);
