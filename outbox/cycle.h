/* One shared cycle of the relay: it publishes the changes that capture has found since the last, page by page, and then
 * tells capture which of them the next stage holds. It sets aside the tables that would make it long. */
#pragma once

#include "outbox/fingerprints.h"
#include "outbox/publisher.h"

struct cycles {
    struct capture *capture;
    struct publisher *publisher;
    struct fingerprints *fingerprints;
    int64_t began_us, covered_at, acknowledged_at; /* on the monotonic clock */
    int64_t acknowledged_roster;
};

/* Adds the number of changes that the cycle had to `changes`. */
bool cycle_run(struct cycles *cycles, int64_t *changes, struct error *error) MUST_CHECK;
