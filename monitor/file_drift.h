/* Compares the file's indexes with the stores' definitions, as far as that needs no catalog. `apply --dry-run` is the
 * full comparison. */
#pragma once

#include "monitor/health_report.h"

/* Adds a problem for each difference, and the indexes that only the file has. A daemon does not call this, because it
 * follows what was applied whatever its own file says. */
void file_drift_find(struct health_report *report, struct readings readings);
