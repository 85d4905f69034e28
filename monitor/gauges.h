/* The health assessment as Prometheus gauges. */
#pragma once

#include "common/buffer.h"

/* Appends them in the text format. A figure that is not known has no series. */
void gauges_write(struct buffer *out, const json_t *health);
