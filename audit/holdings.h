/* Looks for entries that have no row: a store lists the keys that it holds, and their sources say which they lack. */
#pragma once

#include "audit/comparison.h"

/* Takes a store's next page after `*position`, which is NULL at both ends. Keys that name no row become suspects, and
 * those of an unknown source are judged at once. Adds the number of keys to `*done`. */
bool holdings_check_page(struct comparison *comparison, const struct compared_store *store, char **position,
                         int64_t *done, struct error *error) MUST_CHECK;

/* Whether a range is sure to have no such entries, of this source or an unknown one. It reads about `entries` for each
 * source, and counts nothing. */
bool holdings_check_range(struct comparison *comparison, struct compared_source *source, struct key_range range,
                          int64_t entries, bool *is_clear, struct error *error) MUST_CHECK;
