/* A table's workload is its share of a page of changes. This publishes it in short steps, so that the relay can turn to
 * other tables in between. */
#pragma once

#include "outbox/publish/publisher.h"

/* Takes over the keys. */
void workload_add(struct table *table, struct changed_keys *changed);
bool workload_is_empty(const struct workload *workload);
/* Whether the next step has to wait, because the table is paused or for a refill. */
bool workload_is_blocked(const struct table *table);
/* If the table has to be paused, the step is left to be taken again. `is_last` says that the batch is likely to end
 * after this table's workload, with MARKS_LIVE. */
bool workload_step(struct publisher *publisher, struct table *table, bool is_last, struct error *error) MUST_CHECK;
