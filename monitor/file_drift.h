/* Finds differences between the file's indexes and the applied definitions. It sees only those that can be found
 * without resolving names in a database. `apply --dry-run` makes the full comparison. */
#pragma once

#include "monitor/health_report.h"

/* Adds a problem for each difference, and adds the indexes that are only in the file. */
void file_drift_find(struct health_report *report, struct readings readings);
