/* A table whose changes would hold up the others leaves the shared cycles, and lags. That happens after a bulk write,
 * and while the table is locked. It then has cycles of its own, as a job, until it has caught up. */
#pragma once

#include "outbox/publish/publisher.h"

/* Makes a table lag that has not finished its share of the last page. `has_more` says that the cycle has more pages. */
void lagging_begin(struct capture *capture, const struct publisher *publisher, struct table *table, bool has_more);
/* Ends the lag of the tables that have got new capture ids. A full refill replaces the changes that they had left. */
void lagging_end_outdated(struct capture *capture, struct tables *tables);

bool lagging_can_catch_up(const struct table *table);
bool lagging_is_any_catching_up(const struct tables *tables);
/* Works until the time `until`. If the table catches up, it takes part in the shared cycles again. */
bool lagging_catch_up(struct capture *capture, struct publisher *publisher, struct table *table, int64_t until,
                      struct error *error) MUST_CHECK;
