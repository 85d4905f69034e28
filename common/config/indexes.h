/* The settings of one index, and of one source table. */
#pragma once

#include "common/config/setting.h"

extern const struct setting index_section, table_section;

/* Refuses a name that PostgreSQL would silently shorten. */
bool check_new_identifier(const char *name, int line, struct error *error) MUST_CHECK;
