/* Applies records to the index tables of one store, each batch in one transaction with its progress.
 *
 * A stream is a topic or, with no broker, a source table. Its records come in lanes, each in order: a topic's
 * partitions, or one for each source. */
#pragma once

#include "common/config/config.h"
#include "common/record/wire.h"

enum {
    NO_PARTITION = -1
};

struct arrival {
    struct record record;
    const char *stream;

    /* Its place in a log. With no broker the partition is NO_PARTITION, and the rest is unused. */
    int partition;
    int64_t offset;
    int64_t published_ms;
    int64_t horizon_ms; /* the log may have dropped the deletes that were published before this */
};

enum indexer_scope {
    INDEXER_DIRECT,   /* the copies that have no topic */
    INDEXER_BUILT,    /* of the others, those in service */
    INDEXER_BUILDING, /* and those being loaded, which must not hold them up */
};

struct indexer;
struct steward;

/* Returns NULL on failure. */
struct indexer *indexer_open(struct steward *steward, enum indexer_scope scope, struct error *error) MUST_CHECK;
void indexer_close(struct indexer *indexer);

/* Whether the indexes have changed, or a copy that failed is due another attempt. */
bool indexer_is_outdated(const struct indexer *indexer);
/* Reads the copies and their progress afresh. */
bool indexer_reload(struct indexer *indexer, struct error *error) MUST_CHECK;

/* After a failure only indexer_recover() or indexer_close() may follow. */
bool indexer_apply(struct indexer *indexer, const struct arrival *arrivals, size_t count, struct error *error)
    MUST_CHECK;
/* Lets the copy that failed rest, so that the others can go on, and reloads. With no log to catch up from, it rests for
 * as long as the indexer is open. Fails if the fault is the store's.
 */
bool indexer_recover(struct indexer *indexer, struct error *error) MUST_CHECK;
/* Of the copies in scope. */
size_t indexer_count(const struct indexer *indexer, bool resting);
/* Records, for `status`, why a stream cannot be read. */
void indexer_note_trouble(struct indexer *indexer, const char *stream, const struct error *cause);

/* The lowest and highest versions of a source's last marks in a stream's copies. Leaves them be if there is none. */
void indexer_versions(const struct indexer *indexer, const char *stream, const char *source, int64_t *lowest,
                      int64_t *highest);

/* The topics of all the store's copies, or only of those in scope. The caller releases the list. */
json_t *indexer_topics(const struct indexer *indexer, bool only_in_scope);
/* Where reading a partition must start, or -1 if no copy wants it now. */
int64_t indexer_position(const struct indexer *indexer, const char *topic, int partition);
/* Given the offsets that a partition spans: a copy whose position lies outside has lost records, and is resynced. */
bool indexer_check_span(struct indexer *indexer, const char *topic, int partition, int64_t low, int64_t high,
                        struct error *error) MUST_CHECK;
