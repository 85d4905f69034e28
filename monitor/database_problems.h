/* Decides what counts as a problem of a source or a store, and gives a short remedy for each. docs/runbook.md has the
 * full remedies. */
#pragma once

#include "monitor/health_report.h"

/* Adds the problems to a report whose figures are filled in. Causes come before their effects, so the first problem is
 * the one to fix first. */
void database_problems_find(struct health_report *report, struct readings readings);
