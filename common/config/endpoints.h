/* Sources and stores: their connection strings, and the references to them. */
#pragma once

#include "common/config/setting.h"

enum {
    MAX_SOURCES = 256,
    MAX_STORES = 64,
};

setting_reader read_connection_string;

/* Fills in, and checks, the stores of each index and the sources of each table. */
bool resolve_endpoint_names(json_t *file, struct mistakes *mistakes, struct error *error) MUST_CHECK;
