/* One copy of an index, as an indexer holds it between batches. */
#pragma once

#include "common/log.h"
#include "common/pg/pg.h"
#include "indexer/indexer.h"

/* How far one source has got in one lane. */
struct high_water {
    char *source;
    json_t *mark;       /* as stored; see the view outdex.marks */
    int64_t version;    /* the last mark's: all at or below it are repeats */
    int64_t newest;     /* of any record applied */
    bool has_history;   /* the copy reads the source's records from their beginning */
    bool is_mismatched; /* the source's columns are no longer those that the copy was made for */
    int64_t unmarked;   /* records since the last mark */
    int64_t ceiling;    /* no entry's first identity column is higher */
};

struct lane {
    char *name;
    int64_t serial, next_offset, read_at;
    struct high_water *sources;
    size_t source_count;
    bool is_changed;
};

/* The flags of outdex.batch_statement() */
enum {
    CHANGE_EXISTS = 1,
    CHANGE_IS_LATE = 2,
    CHANGE_IS_UNMARKED = 4,
    CHANGE_IS_NEW = 8,
};

/* A record that the batch will apply or park. */
struct change {
    const struct arrival *arrival;
    struct high_water *high_water; /* NULL for a garbled record */
    int flags;
};

enum skip_reason {
    SKIP_REPEAT,
    SKIP_SUPERSEDED,
    SKIP_UNKNOWN_SOURCE,
    SKIP_OTHER_COLUMNS,
    SKIP_REASONS,
};

/* What a batch has done to a copy, for the metrics once it commits. */
struct tally {
    int64_t applied, parked, skipped[SKIP_REASONS];
    int64_t oldest_change, timed_records;
    char parked_sqlstate[6];
    bool has_covered, needs_steward;
};

struct input {
    struct bytes name;
    size_t place; /* among the fields of the last record */
};

struct copy {
    json_t *state; /* from outdex.indexer_state(); owns the texts below */
    int64_t id;
    const char *index, *stream, *statement;
    const json_t *definition;
    struct input *inputs; /* the identity first */
    size_t input_count, identity_count;
    bool is_built, is_in_scope;
    char *subject;

    struct lane *lanes;
    size_t lane_count;
    bool has_ceilings;

    bool is_resting, is_troubled;
    struct retry retry;
    int64_t parking_logged_at;

    struct change *changes;
    size_t change_count;
    struct tally tally;
};

/* copy.c */

void copy_init(struct copy *copy, json_t *state, const char *store);
void copy_finish(struct copy *copy);
/* NULL if there is none. */
struct lane *copy_lane(const struct copy *copy, int partition, const char *source);
struct high_water *lane_source(const struct lane *lane, const char *source);
/* Appends the changed lanes to a list for outdex.save_progress(), and moves their serials on. */
void copy_export_progress(struct copy *copy, json_t *lanes);

/* marks.c */

void mark_take(struct copy *copy, struct high_water *high_water, const struct record *record);
/* From here on the lane vouches for nothing, until a resync has made up for the records that it missed. */
void lane_note_loss(const struct copy *copy, struct lane *lane, const char *cause);

/* admit.c */

/* Moves the copy's progress past the arrivals, and leaves in `changes` the newest record of each row that is news. */
void copy_admit(struct copy *copy, const struct arrival *arrivals, size_t count);

/* ceiling.c */

/* Every change that is written must pass through here first. They are the first `count`. */
bool copy_flag_new_rows(struct copy *copy, struct pg *pg, size_t count, struct error *error) MUST_CHECK;

/* write.c */

/* Inside a transaction, applies the changes. If `is_careful`, it finds and parks the records that the table refuses. */
bool copy_write(struct copy *copy, struct pg *pg, bool is_careful, struct error *error) MUST_CHECK;
/* Whether an error is a record's fault, and not an outage. */
bool copy_is_data_error(const struct copy *copy, const struct error *error);
