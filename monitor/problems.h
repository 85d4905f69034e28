/* What counts as a problem, and what to do about each. docs/runbook.md has the longer answers. */
#pragma once

#include "monitor/health_report.h"

/* Adds the problems to a report that has its figures. Causes come before their effects, so the first problem is the
 * one to start with. */
void problems_find(struct health_report *report, struct readings readings);
