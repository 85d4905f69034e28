/* Parses durations in the configuration file and on the command line. */
#pragma once

#include "common/error.h"

#include <stdint.h>

/* Reads "500ms", "30s", "5m", "2h", "1d", or a bare number of seconds. */
bool duration_parse(const char *text, int64_t *milliseconds, struct error *error) MUST_CHECK;
/* Such as "0.4 s", "12 min" or "3.5 h". The caller frees it. */
char *duration_text(double seconds);
