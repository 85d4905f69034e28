/* Keeps parcels in outdex.spool, a row for each. That bounds the relay's memory, and lets the slot move past changes
 * that cannot be published for now. */
#pragma once

#include "outbox/capture/parcels.h"

/* Adds the parcels that an earlier relay has left. Call it while holding the slot. */
bool spool_take_over(struct pg *pg, struct parcels *parcels, struct error *error) MUST_CHECK;
/* Spools those that have waited long, and as many more as memory requires. */
bool spool_excess(struct pg *pg, struct parcels *parcels, struct error *error) MUST_CHECK;
bool spool_all(struct pg *pg, struct parcels *parcels, struct error *error) MUST_CHECK;
/* Gives a parcel's changes, wherever they are. The caller frees the keys. */
bool spool_read(struct pg *pg, const struct parcel *parcel, struct changed_keys *changed, struct error *error)
    MUST_CHECK;
