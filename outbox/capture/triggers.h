/* Capture by triggers: they write to outdex.outbox in the application's transaction, and this polls that table. */
#pragma once

#include "outbox/capture/capture.h"

struct capture *trigger_capture_create(const struct config *config, const char *source);
/* For the lease's thread: the version of the last acknowledgement that the source has on record. */
int64_t trigger_capture_recorded_version(const struct capture *capture);
