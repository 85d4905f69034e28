/* A store's background work: sweeps, purging tombstones, asking for resyncs, and bringing built copies into service.
 * Every step is safe to repeat, so each process that writes to the store runs a steward. */
#pragma once

#include "common/config/config.h"
#include "common/pg/pg.h"

struct steward;

/* Has a source publish a table again, beginning after a version. */
typedef bool resync_requester(const struct config *config, const char *source, const char *table, int64_t after_version,
                              struct error *error);

struct steward *steward_start(const struct config *config, const struct endpoint *store, resync_requester *requester);
/* Call it after stop_request(), once no indexer is left. */
void steward_stop(struct steward *steward);

const struct endpoint *steward_store(const struct steward *steward);
/* The store's generation when last seen. */
int64_t steward_generation(const struct steward *steward);
/* False from a failure to reach the store until the next success. */
bool steward_sees_store(const struct steward *steward);
/* Says that there may be work. */
void steward_nudge(struct steward *steward);

/* Records why a copy is held up, for `status`, if the store allows. A NULL cause clears it. */
void steward_note_trouble(struct pg *pg, int64_t copy, const char *stage, const struct error *cause);
