/* What a relay knows of the tables that it publishes, and how it keeps that true to the source's catalogs. */
#pragma once

#include "common/pg/pg.h"
#include "common/record/definition.h"
#include "common/retry.h"
#include "outbox/sink.h"

/* How a table is read at present. The source works it out from the definition and the catalogs. */
struct table_layout {
    const char *problem; /* why nothing can be published, or NULL */
    struct published_columns columns;
    struct described_types types;
    const char *read_sql, *key_sql, *first_page_sql, *next_page_sql; /* see outdex.relay_queries() */
    struct names watch_sql;
    bool has_partitions;
};

enum {
    RESYNC_NONE = -1,
    RESYNC_WANTED = 0,
};

struct resync_state {
    int64_t first_version; /* of the one that is running, or RESYNC_NONE, or RESYNC_WANTED */
    char *cursor;
    int64_t done, total, saved_at;
    int64_t saved_version; /* the next stage held this much when the cursor was last saved */
    bool replaces_changes; /* changes were missed, so no mark may cover a snapshot until it ends */
    struct names pending;  /* new columns, which older records lack until it ends */
};

/* What a table has in the batch that is being filled. */
struct table_batch {
    int64_t records;
    int64_t oldest_change; /* the source's time; 0 if the records are a resync's */
    bool needs_first_mark; /* before any more of its records */
    bool needs_mark;       /* in every partition */
};

struct table {
    int64_t id;
    size_t stream; /* its place among the streams */
    char *subject;

    json_t *json; /* its row of outdex.captures, which owns the texts below */
    struct table_definition definition;
    struct table_layout layout;
    int64_t capture_id, log, sweep;
    struct resync_state resync;

    /* After a failed statement the table is paused: its changes are kept while the other tables go on. */
    bool is_paused;
    struct retry retry;
    char *failure; /* set once that has lasted */

    struct table_batch batch;
    size_t read_size; /* how many rows to read at once */
    bool has_spilled; /* in this cycle, a watched change went back to the outbox as the rows that it touches */
};

struct tables {
    struct pg *pg;
    const char *subject;
    int64_t generation;
    struct table *items;
    struct stream *streams;
    size_t count;
    bool wants_covering_mark; /* something has happened that the next stage should hear of at once */
};

/* Reads the tables afresh. It fails, transiently, if they are no longer those that the sink is attached to. */
bool tables_load(struct tables *tables, struct error *error) MUST_CHECK;
void tables_finish(struct tables *tables);
/* The table that a capture id belongs to. NULL if it is from an earlier layout, whose changes a resync replaces. */
struct table *tables_find(const struct tables *tables, int64_t capture_id);

/* Compares the fingerprints with the catalogs, and follows or pauses the tables that differ. */
bool tables_check(struct tables *tables, struct error *error) MUST_CHECK;
/* Has the source bring one table's triggers and layout up to date. */
bool table_follow(struct tables *tables, struct table *table, bool has_lost_keys, struct error *error) MUST_CHECK;

/* Answers a failed statement about a table. Returns false if it is the connection that failed. */
bool table_pause(struct tables *tables, struct table *table, struct error *error) MUST_CHECK;
/* Resumes the paused tables that can be read again. `any` says whether there were such. */
bool tables_resume(struct tables *tables, bool *any, struct error *error) MUST_CHECK;
/* Whether the fingerprints must be compared before each page of its rows, and not only once a second. A new partition
 * must be known before its rows are published, or nothing would take them back if it were dropped. And a mark must
 * tell of a changed type before any value does, or the workers would park those rows. */
bool table_needs_fresh_fingerprint(const struct table *table);
bool table_is_readable(const struct table *table);
