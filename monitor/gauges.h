/* The health report as Prometheus gauges. */
#pragma once

#include "monitor/health_report.h"

/* Appends them in the text format. A figure that is not known has no series. */
void gauges_write(struct buffer *out, const struct health_report *report);
