/* Most identities are serial numbers. A row whose number is above all that its lane has held can have no entries yet,
 * so the store is spared the search for them. This is the one place where C reads a row's value as a number. */
#pragma once

#include "common/pg/pg.h"
#include "indexer/admit.h"

/* Sets CHANGE_IS_NEW where that is sure. Every change that is written must pass through here first. */
bool flag_new_rows(struct build *build, struct pg *pg, struct change *changes, size_t count, struct error *error)
    MUST_CHECK;
