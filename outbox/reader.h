/* Reads the present state of rows into the publisher's batch, and delivers that whenever it is full. Keys come as a
 * binary SQL array. A table that cannot be read is paused, which is no failure. */
#pragma once

#include "outbox/publisher.h"

bool publish_rows(struct publisher *publisher, struct table *table, struct bytes keys, struct error *error) MUST_CHECK;
/* Publishes the rows that are touched by changes to the table's watched table number `watch`. */
bool publish_watched(struct publisher *publisher, struct table *table, size_t watch, struct bytes keys,
                     struct error *error) MUST_CHECK;
