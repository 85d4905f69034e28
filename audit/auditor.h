/* The standing audit: a thread that proves each index against its sources once a period, and mends it. */
#pragma once

#include "common/config/config.h"

struct auditor;

/* Returns NULL if the file turns the audit off. */
struct auditor *auditor_start(const struct config *config);
/* Call it after stop_request(). Accepts NULL. */
void auditor_stop(struct auditor *auditor);
