/* Our DDL gives way to the application's locks within a moment, so it takes some tries to find a gap. */
#pragma once

#include "common/pg/pg.h"

/* Runs `work` in a transaction, which it commits or rolls back, until it gets its locks or some minutes have passed. */
bool patiently(struct pg *pg, bool commit, bool (*work)(struct pg *pg, void *context, struct error *error),
               void *context, struct error *error) MUST_CHECK;
