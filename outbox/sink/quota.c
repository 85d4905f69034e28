#include "outbox/sink/quota.h"

enum {
    LARGEST_PART_BYTES = 256 << 10,
    SMALLEST_PART_BYTES = 1 << 10,
    SHORT_THROTTLE_MS = 500,
    LONG_THROTTLE_MS = 2000, /* a part may be several requests, whose pauses must fit in one transaction */
    MEMORY_MS = 30000,
};

size_t quota_part_bytes(const struct quota *quota, int64_t now)
{
    return quota->part_bytes && now - quota->paused_until < MEMORY_MS ? quota->part_bytes : SIZE_MAX;
}

void quota_note_throttle(struct quota *quota, int64_t throttle_ms, int64_t now)
{
    if (throttle_ms <= 0)
        return;
    if (quota_part_bytes(quota, now) == SIZE_MAX)
        quota->part_bytes = LARGEST_PART_BYTES;
    else if (throttle_ms > LONG_THROTTLE_MS && quota->part_bytes > SMALLEST_PART_BYTES)
        quota->part_bytes /= 2;
    else if (throttle_ms < SHORT_THROTTLE_MS && quota->part_bytes < LARGEST_PART_BYTES)
        quota->part_bytes *= 2;
    quota->paused_until = now + throttle_ms;
}
