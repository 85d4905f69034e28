/* Turns the readings of all databases into a health report. */
#pragma once

#include "monitor/health_report.h"

/* Asks no server, so it never waits. The caller finishes the report. */
struct health_report health_assess(const struct config *config, struct readings readings);
