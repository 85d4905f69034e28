/* Why a record was parked, and what to do about it, in words that quote no row. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* `record_limit` is the size in bytes that the record was found to exceed, or 0. The caller frees the text. */
char *cause_text(const char *sqlstate, int64_t record_limit);
const char *cause_remedy(const char *sqlstate, bool is_record_too_large);
