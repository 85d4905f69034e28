/* Tells causes from their effects, so that one stopped source is shown once and not for each of its indexes. */
#pragma once

#include "monitor/health_report.h"

/* Sets each problem's `cause` and `affects`. Call it when no more problems will be added. */
void effects_trace(struct health_report *report);
