#pragma once

#include "common/config/config.h"

/* config_load() of a file with these contents. */
struct config *config_from_bytes(const void *bytes, size_t size, struct error *error);
