/* A relay's term of office: from attaching to the sink until anything fails. What it knows dies with it, and the next
 * term starts over from all that is in the outbox. */
#pragma once

#include "common/log.h"
#include "common/pg/pg.h"
#include "outbox/capture/cleaner.h"
#include "outbox/sink.h"

enum {
    BATCH_RECORDS = 8192,
    BATCH_BYTES = 4 << 20,
    HOOKS_IN_BLOCK = 100,
};

struct table {
    size_t stream;
    char *subject;

    /* Its row of outdex.captures, and the parts of that which change as a resync goes on */
    json_t *state, *layout;
    int64_t id, hook, sweep;
    int64_t resync_from; /* RESYNC_NONE, RESYNC_WANTED, or the first version of the one that runs */
    int64_t resync_done, resync_total;
    char *resync_cursor;
    int64_t resync_saved_at;

    /* Set aside after a failed statement: its changes stay in the outbox while the other tables go on. */
    bool is_aside;
    struct retry retry;
    char *trouble;

    size_t slice;          /* how many rows to read at once */
    int64_t records;       /* in the batch */
    int64_t oldest_change; /* of those, as the source's time; 0 if they are a resync's */
    bool needs_mark;       /* in every partition */
    bool has_spilled;      /* in this cycle, a watched change went back to the outbox as the rows that it touches */
};

enum {
    RESYNC_NONE = -1,
    RESYNC_WANTED = 0,
};

/* What a snapshot sees was committed by this time, the source's, and more may have been. */
struct moment {
    char *snapshot;
    int64_t time;
};

struct term {
    const struct config *config;
    const char *source, *subject;
    struct keeper *keeper;
    struct sink *sink;
    struct pg *pg;
    int64_t epoch, generation;

    struct table *tables;
    struct stream *streams;
    size_t table_count;

    struct batch batch;
    int64_t last_version;

    struct moment previous, present; /* of the last complete cycle, and of this one */
    int64_t round;
    bool wants_cover;
    int64_t covered_at, acknowledged_at, resync_paid_until;
    size_t resync_turn;
};

/* tables.c: the term's knowledge of the source tables */

/* Reads them afresh. Fails, transiently, if they are no longer those that the sink is attached to. */
bool tables_load(struct term *term, struct error *error) MUST_CHECK;
void tables_finish(struct term *term);
/* Compares the fingerprints, and heals or sets aside the tables that differ. */
bool tables_check(struct term *term, struct error *error) MUST_CHECK;
/* Brings back the tables set aside that can be read again. `any` says whether there were such. */
bool tables_bring_back(struct term *term, bool *any, struct error *error) MUST_CHECK;
bool table_follow(struct term *term, struct table *table, bool trigger_failed, struct error *error) MUST_CHECK;
/* Answers a failed statement about a table. Returns false, to end the term, if the fault is not the table's. */
bool table_set_aside(struct term *term, struct table *table, struct error *error) MUST_CHECK;
bool table_is_readable(const struct table *table);

/* publish.c: from keys to delivered messages */

/* Adds the rows with these keys, a binary SQL array, to the batch, and delivers it whenever it is full. */
bool publish_rows(struct term *term, struct table *table, struct bytes keys, struct error *error) MUST_CHECK;
/* The same for the rows that a watched table's changes touch. */
bool publish_watched(struct term *term, struct table *table, size_t watch, struct bytes keys, struct error *error)
    MUST_CHECK;

/* deliver.c */

enum marks {
    MARKS_IN_PASSING, /* for the tables in the batch */
    MARKS_AS_NEEDED,  /* the same, with more to come at once */
    MARKS_FOR_ALL,
    MARKS_COVERING, /* for all, and with the cycle's snapshot wherever that is true */
};

/* Closes the batch with marks, gives it versions, and hands it to the sink. */
bool deliver(struct term *term, enum marks marks, struct error *error) MUST_CHECK;

/* cycle.c and resync.c: the two kinds of work. Each tells whether there was any. */

bool cycle_run(struct term *term, int64_t *changes, struct error *error) MUST_CHECK;
/* Makes the next cycle take all that is in the outbox. */
void cycle_start_over(struct term *term);
bool resync_step(struct term *term, bool *worked, struct error *error) MUST_CHECK;
