/* Reads the configuration file again when it has changed. */
#pragma once

#include "common/config/config.h"

#include <sys/stat.h>

/* Whether the file differs from `seen`, which starts zeroed and is then updated. Only a regular file counts, since a
 * pipe cannot be read twice. */
bool config_has_changed(const char *path, struct stat *seen);
