/* A database that can never serve is refused when a daemon starts. One that is down or damaged is its to wait for. */
#pragma once

#include "common/config/config.h"

bool check_databases(const struct config *config, struct error *error) MUST_CHECK;
