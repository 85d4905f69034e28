/* A store's background work: it runs sweeps, purges tombstones, asks sources for full refills, and brings loaded builds
 * into service. Every step is safe to repeat, so each process that writes to the store does all of it, with no
 * lease. */
#pragma once

#include "indexer/spares.h"

struct maintenance;

/* Asks a source for a full refill of a table that begins after a version. With a version of 0, it asks only for a
 * mark. */
typedef bool refill_requester(const struct config *config, const char *source, const char *table, int64_t after_version,
                              struct error *error);

struct maintenance *maintenance_start(const struct config *config, const struct endpoint *store,
                                      refill_requester *requester);
/* Call it after stop_request(), once no indexer is left. */
void maintenance_stop(struct maintenance *maintenance);

const struct endpoint *maintenance_store(const struct maintenance *maintenance);
/* The store's spare connections. They are here so that maintenance can close those that are idle. */
struct spares *maintenance_spares(const struct maintenance *maintenance);
/* The store's generation when it was last polled. It changes whenever a build comes, goes or enters service. */
int64_t maintenance_generation(const struct maintenance *maintenance);
/* False from a failure to reach the store until the next success. */
bool maintenance_reaches_store(const struct maintenance *maintenance);
/* Whether the store refused this process, as it does if the file has another prefix or the schema is newer. */
bool maintenance_is_refused(const struct maintenance *maintenance);
/* Adds `change` to the number of this process's workers that are in one of the store's consumer groups, and returns the
 * new number. While it is above 0, maintenance keeps the workers' lease alive; see consumer/group_owner.h. */
int maintenance_count_members(struct maintenance *maintenance, int change);
/* Makes both threads look for jobs at once. */
void maintenance_wake(struct maintenance *maintenance);

/* Stores the error that holds up a build, for `status`. A NULL cause clears it. A failure to store it is ignored. */
void store_build_error(struct pg *pg, int64_t build_id, const char *stage, const struct error *cause);
