/* The settings of exports. */
#pragma once

#include "common/config/setting.h"

/* One under `exports`, which gives {kind, address}; and an index's `export`. */
extern const struct setting export_section;
extern const struct setting index_export_settings[];
