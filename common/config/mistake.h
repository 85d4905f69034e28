/* Reporting a mistake in the file. Every one has a line, a cause and a remedy. */
#pragma once

#include "common/error.h"

/* Returns false. */
#define mistake(error, at_line, remedy, ...)                                   \
    (error_record(error, ERROR_USAGE, __VA_ARGS__), (error)->line = (at_line), \
     error_remedy(error, "%s", (const char *){remedy}))

/* A stray comma or a missing blank can turn a password into a name. Gives a stand-in for a name that looks so. */
const char *mistake_safe_name(const char *name);

/* Records that `name` is no `kind` that we know, and suggests the nearest in `valid`, a list of names. */
bool mistake_unknown(struct error *error, int line, const char *kind, const char *name, const json_t *valid);
