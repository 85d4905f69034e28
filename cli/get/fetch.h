/* Follows entries to their rows in the sources. */
#pragma once

#include "cli/get/lookup.h"

/* Returns those of the entries that are still true, each with its row, and with its columns as they are now. If the
 * rows do not all fit in memory, it first takes some entries off the end of `entries`. */
json_t *fetch_rows(struct lookup *lookup, json_t *entries, struct error *error) MUST_CHECK;
