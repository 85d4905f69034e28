/* A resync publishes every row of a table, a page at a time between cycles. The first backfill is one. When it ends,
 * the marks carry its first version as the sweep, which tells readers that any older row no longer exists. */
#pragma once

#include "outbox/publisher.h"

/* How the resyncs of one source share its backfill_rate. */
struct resync_pace {
    int64_t rows_per_second; /* 0 is no limit */
    int64_t paid_until;      /* the rows so far have used up the time until then, on clock_ms */
    size_t turn;
};

/* Sets `has_worked` if any table is being resynced. */
bool resync_step(struct publisher *publisher, struct resync_pace *pace, bool *has_worked, struct error *error)
    MUST_CHECK;
