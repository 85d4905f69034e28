/* Decides what counts as a problem of an index, and gives a short remedy for each. */
#pragma once

#include "monitor/health_report.h"

/* Call it after database_problems_find(), whose problems may be the causes of these. */
void index_problems_find(struct health_report *report, struct readings readings);
