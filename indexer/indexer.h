/* Applies records to the index tables of one store. Each batch commits in one transaction with its progress. */
#pragma once

#include "indexer/arrival.h"
#include "indexer/maintenance.h"

/* Which of the store's builds an indexer writes to. */
enum indexer_scope {
    INDEXER_DIRECT,   /* those whose streams cannot be replayed */
    INDEXER_BUILT,    /* of the others, those in service */
    INDEXER_BUILDING, /* and those being loaded, which must not hold them up */
};

struct indexer;

/* Returns NULL on failure. */
struct indexer *indexer_open(struct maintenance *maintenance, enum indexer_scope scope, struct error *error) MUST_CHECK;
void indexer_close(struct indexer *indexer);

/* Whether the indexes have changed, or a build that failed is due another attempt. */
bool indexer_is_outdated(const struct indexer *indexer);
/* Reads the builds and their progress afresh. */
bool indexer_reload(struct indexer *indexer, struct error *error) MUST_CHECK;

/* After a failure only indexer_recover() or indexer_close() may follow. */
bool indexer_apply(struct indexer *indexer, const struct arrival *arrivals, size_t count, struct error *error)
    MUST_CHECK;
/* Pauses the build that failed, so that the others can go on, and reloads. One that has no stream to replay stays
 * paused for as long as the indexer is open. This fails if the fault is the whole store's. */
bool indexer_recover(struct indexer *indexer, struct error *error) MUST_CHECK;
/* How many of the builds in scope are paused, or are not. */
size_t indexer_count(const struct indexer *indexer, bool paused);
/* Stores, for `status`, why a stream cannot be read. */
void indexer_store_error(struct indexer *indexer, const char *stream, const struct error *cause);

/* Widens the range to take in the last mark that each build of a stream has in the source's own lane. */
void indexer_versions(const struct indexer *indexer, const char *stream, const char *source, int64_t *lowest,
                      int64_t *highest);

/* The replayable streams of all the store's builds, or of those in scope. The names hold until the next reload. */
struct names indexer_streams(const struct indexer *indexer, bool only_in_scope);

/* May move a position. Returns why records are lost to that build, or NULL. */
typedef const char *position_visitor(void *context, struct position *position);
/* Shows the visitor where each build that is not paused stands in a lane, and stores the positions that it moves. */
bool indexer_visit_positions(struct indexer *indexer, const char *stream, int lane, position_visitor *visit,
                             void *context, struct error *error) MUST_CHECK;
