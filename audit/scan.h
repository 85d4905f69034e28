/* Finds suspects a page at a time: first the rows whose entries disagree with them, and then entries that have no row.
 */
#pragma once

#include "audit/comparison.h"

/* Checks every row of every source, and every entry of every store. */
bool scan_index(struct comparison *comparison, struct error *error) MUST_CHECK;
