/* The result of probing a source or a store, decoded from the JSON of the routines in each role's health.sql. */
#pragma once

#include "common/pg/await_exports.h"
#include "common/pg/blockers.h"
#include "common/pg/lineage.h"
#include "common/pg/peer_view.h"

enum tristate {
    TRISTATE_UNKNOWN,
    TRISTATE_NO,
    TRISTATE_YES,
};

enum index_state {
    INDEX_UNKNOWN,
    INDEX_BUILDING,
    INDEX_READY,
    INDEX_INVALID,
    INDEX_STATES,
};

/* The unknown state's name is NULL. */
extern const char *const index_state_names[INDEX_STATES];

/* The tenants of one table that cannot be followed fully, all for the same reason. */
struct tenant_problem {
    const char *table;
    const char *explanation; /* for the first of the tenants */
    struct names tenants;    /* the first hundred */
    int64_t count;
    bool is_locked; /* they only wait for a lock */
};

/* The relay's note about itself; see outbox/notes.h. */
enum relay_news {
    RELAY_IS_QUIET,
    RELAY_HAS_RESUMED,
    RELAY_MEETS_LOCK,
    RELAY_LACKS_BROKER,
    RELAY_FAILS,
    RELAY_NEWS_KINDS,
};

/* The replication slot of `capture: wal`. */
struct slot_reading {
    const char *name; /* NULL if the source has none, and needs none */
    bool is_used, is_lost;
    int64_t held_bytes;
    int64_t most_bytes;  /* max_slot_wal_keep_size, or 0 */
    int64_t alarm_bytes; /* holding more than this is a problem */
};

struct source_reading {
    int64_t now; /* its clock, in microseconds */
    enum tristate relayed;
    bool is_between_relays; /* it has had no relay for so short a time that a restart would explain it */
    enum relay_news news;
    const char *relay_error;    /* an explanation, if the news is a failure */
    struct names locked_tables; /* those that the relay has given up on for now, because of a lock */
    bool has_tables;
    LIST_OF(struct tenant_problem) tenant_problems;
    struct slot_reading slot;
    const char *former_slot; /* a slot that may be left on a former primary, or NULL */
    int64_t pending;         /* the changes in its outbox; negative if they are not counted */
    bool pending_is_estimate;
};

/* The time, on the source's clock, up to which the live build is complete. It is 0 until that source's rows are
 * loaded. */
struct complete_to {
    const char *source;
    int64_t time;
};

struct audit_reading {
    bool is_known;
    double completed_at; /* when the last pass left the index exact, in seconds since 1970; 0 if none has */
    double age_seconds;  /* since then, or since the first pass began */
    int64_t mended;      /* source rows repaired in the last pass and the current pass */
    int64_t unmended;    /* source rows with wrong entries; while there are any, `completed_at` is 0 */
    int64_t found_rows;  /* source rows with wrong entries, in the last pass that found any */
    double found_at, found_age_seconds;
};

/* The progress of a build or a full refill. `total` is 0 if neither is running, or if its size is not known yet. */
struct build_progress {
    int64_t done, total;
    const char *unit;
    double per_second, seconds_left; /* NAN if they are not known */
};

/* An index in one store. During a rebuild, the definition and the progress are those of the new build. */
struct index_reading {
    const char *name, *table, *topic;
    enum index_state state;
    const char *invalid_because; /* NULL unless it is invalid */
    const char *recent_error;    /* an error that held up a worker in the last few seconds, or NULL */
    bool is_locked;              /* a worker has given up waiting for a lock in the last few seconds */
    double idle_seconds;         /* since a worker last applied anything to the live build */
    bool is_rebuilding;
    struct index_definition definition;
    LIST_OF(struct complete_to) complete_to;
    struct build_progress progress;
    double stalled_seconds; /* since an unfinished build last made progress with `stalled_source` */
    const char *stalled_source;
    int64_t duplicate_keys; /* negative unless the live build is unique and loaded */
    struct audit_reading audit;
    struct export_status export;
};

struct dead_letter_count {
    const char *index, *sqlstate;
    int64_t record_limit; /* the size limit in bytes that these records exceeded, or 0 */
    int64_t count;
};

struct store_reading {
    bool has_worker;
    LIST_OF(struct index_reading) indexes;
    LIST_OF(struct dead_letter_count) dead_letters;
};

/* Only `source` or `store` is filled in, according to the role. Strings are borrowed from the JSON values. */
struct reading {
    enum role role;
    const struct endpoint *endpoint;
    json_t *status; /* from the last successful probe, however old; NULL if there was none */
    json_t *counts; /* NULL unless they are current */
    json_t *waits;  /* the same */
    struct blockers blockers;
    int64_t read_at;      /* of the status, on clock_ms */
    struct error failure; /* of the latest attempt; its kind is 0 if that succeeded */
    struct lineage lineage;
    struct peer_view view; /* zero unless the latest attempt succeeded */
    struct source_reading source;
    struct store_reading store;
};

struct readings {
    struct reading *items;
    size_t count;
};

/* Returns an empty reading for each of the file's sources, and then for each of its stores. */
struct readings readings_of(const struct config *config);
void readings_finish(struct readings *readings);
/* NULL if the file has no such database. */
const struct reading *readings_find(struct readings readings, enum role role, const char *name);

/* Fills in an empty reading, which keeps a reference to the JSON values. Any may be NULL. */
void reading_decode(struct reading *reading, json_t *status, json_t *counts, json_t *waits);
void reading_finish(struct reading *reading);
/* NULL if `store` is NULL, or did not have the index when it last answered. */
const struct index_reading *reading_find_index(const struct reading *store, const char *name);

/* The blocker of the work on a table or an index, or with a NULL name on the whole database. NULL if there is none. */
const struct blocker *reading_find_blocker(const struct reading *reading, enum blocker_reason reason, const char *name);

/* Whether the audit has found wrong entries since it last proved the index exact. */
static inline bool audit_has_open_finding(const struct audit_reading *audit)
{
    return audit->found_at > audit->completed_at;
}

static inline bool reading_is_current(const struct reading *reading)
{
    return reading->status && !reading->failure.kind;
}
