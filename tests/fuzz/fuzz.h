#pragma once

#include "common/memory.h"

#include <stdbool.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Jansson and PostgreSQL both refuse anything else. */
static inline bool is_utf8(const char *text)
{
    AUTO_JSON json_t *string = json_string(text);

    return string != NULL;
}
