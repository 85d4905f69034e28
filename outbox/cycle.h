/* One cycle of the relay: it publishes the changes that capture has found since the last, page by page, and then tells
 * capture which of them the next stage holds. */
#pragma once

#include "outbox/capture/capture.h"
#include "outbox/publisher.h"

struct cycles {
    struct capture *capture;
    struct publisher *publisher;
    int64_t covered_at, acknowledged_at; /* on clock_ms */
};

/* Makes the next cycle take every change that has not been acknowledged. */
void cycles_start_over(struct cycles *cycles);
/* Adds the number of changes that the cycle had to `changes`. */
bool cycle_run(struct cycles *cycles, int64_t *changes, struct error *error) MUST_CHECK;
