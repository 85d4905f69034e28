/* A cursor names a place between two pages of a lookup. */
#pragma once

#include "cli/get/lookup.h"

/* The caller frees it. */
char *cursor_after(const struct lookup *lookup, const json_t *entry);
/* Has the lookup start at a cursor, if it is one that the same lookup gave. */
bool cursor_resume(struct lookup *lookup, const char *cursor, struct error *error) MUST_CHECK;
