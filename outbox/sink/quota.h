/* Keeps a relay going under a broker's producer quota.
 *
 * The broker takes a request that exceeds the quota, and then ignores the connection until the average rate is within
 * the quota again. After a large batch that pause outlasts the transaction, and the batch would be sent again for ever.
 * So while the broker throttles, a batch is sent in parts, each in its own transaction, and the pause comes between
 * two transactions. This uses no clock of its own. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Zero means that the broker has never throttled. The time is on clock_ms(). */
struct quota {
    size_t part_bytes;
    int64_t paused_until;
};

void quota_note_throttle(struct quota *quota, int64_t throttle_ms, int64_t now);
/* How many bytes one transaction may have. SIZE_MAX if the broker has not throttled for a while. */
size_t quota_part_bytes(const struct quota *quota, int64_t now);
