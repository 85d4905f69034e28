/* Decides which of a batch's records a build needs, and takes the batch's marks. It touches no database, clock or log.
 *
 * A record at or below its lane's last mark is a repeat, and is skipped. Of several records of one row, only the newest
 * is kept. */
#pragma once

#include "common/pg/constants.h"
#include "indexer/build.h"

/* A record that the batch will apply or park. */
struct change {
    const struct arrival *arrival;
    struct high_water *high_water; /* NULL if the record names no row of this index, and so can only be parked */
    int flags;                     /* CHANGE_EXISTS and the like */
    bool keeps_entries;            /* the row's unchanged entries may stay as they are */
    struct row_failure failure;    /* it has a message if the record can only be parked */
    bool has_other_records;        /* the batch has more records of the row */
    bool has_gone_ahead;           /* a share has committed it; see shares.h */
};

enum skip_reason {
    SKIP_REPEAT,
    SKIP_SUPERSEDED,
    SKIP_UNKNOWN_SOURCE,
    SKIP_OTHER_COLUMNS,
    SKIP_REASONS,
};

struct admission {
    LIST_OF(struct change) changes; /* the newest record of each row that the build needs */
    int64_t skipped[SKIP_REASONS];
    struct mark_effects marks;
    /* For the latency metric: how many records the batch's marks followed, and the time of the oldest change among
     * them. */
    int64_t timed_records, oldest_change;
};

/* Moves the changes that pass the test to the front, and returns how many there are. */
size_t changes_put_first(struct change *changes, size_t count, bool (*passes)(const struct change *));

/* Moves the build's progress past the arrivals, which must be of its stream. The caller frees `changes.items`. */
struct admission admit_batch(struct build *build, const struct arrival *const *arrivals, size_t count);
