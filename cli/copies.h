/* Keeps `apply` and `uninstall` from changing a live installation through a file that mixes it with a copy. */
#pragma once

#include "common/config/config.h"

/* Fails if the source is at odds with one of the file's stores, or if another database is publishing to one of the
 * topics under its name. Databases that cannot be reached or have no installation are passed over. */
bool refuse_copies(const struct config *config, const struct endpoint *source, struct names topics, struct error *error)
    MUST_CHECK;
