/* What a relay knows of the tables that it publishes. */
#pragma once

#include "common/pg/pg.h"
#include "common/record/definition.h"
#include "common/retry.h"
#include "outbox/capture/capture.h"
#include "outbox/publish/read_size.h"
#include "outbox/publish/refill_queue.h"
#include "outbox/sink/sink.h"

/* How a table is read at present. This is the relay's part of the type outdex.layout. */
struct table_layout {
    const char *problem; /* why nothing can be published, or NULL */
    struct published_columns columns;
    struct described_types types;
    const char *rows_sql, *range_sql, *keys_sql, *first_page_sql, *next_page_sql; /* see outdex.table_queries() */
    struct names key_names, value_names, watch_sql;
    bool has_partitions;
    bool has_refilling_watches; /* a watch query may request a refill */
};

/* The changes that have been polled and not yet published. Zero is none. */
struct workload {
    int64_t capture_id; /* the table's, when they were noted */
    LIST_OF(struct changed_keys) groups;
    size_t next_group, next_key;
    struct buffer touched; /* the keys of the rows that the last step's changes to a watched table touch */
    size_t next_touched;
};

/* How far a lagging table has got with its own cycles. See outbox/relay/lagging.h. */
struct lag {
    int64_t capture_id; /* by which capture knows the table, or 0 if it is not lagging */
    bool has_more;      /* its cycle has another page */
    struct moment reached, heading_for;
    int64_t shared_pages; /* how many pages the shared cycles had had when its cycle began */
};

/* What a table has in the batch that is being filled. */
struct table_batch {
    int64_t records;
    int64_t oldest_change; /* the source's time; 0 if the records are a refill's */
    bool needs_first_mark; /* before any more of its records */
    bool needs_mark;       /* in every partition of its topic */
};

struct table {
    int64_t id;
    size_t stream; /* its place among the tables, and among the streams */
    char *subject;

    /* These come from outdex.relay_state(). The JSON owns their texts. */
    json_t *json;
    struct table_definition definition;
    struct table_layout layout;
    struct refill_queue refills;
    int64_t capture_id, log;
    int64_t acknowledged_version; /* the sink has acknowledged a mark at or above this. 0 if it need hold nothing */
    bool has_due_tenants, has_trigger_work;
    json_t *left_out;    /* as a mark has it */
    json_t *open_traces; /* from outdex.open_traces() */

    /* After a failed statement the table is paused. Its changes are kept, and the other tables go on. */
    bool is_paused;
    bool has_lock_note; /* see outbox/notes.h */
    struct retry retry;
    char *failure;             /* for marks, once the pause has lasted */
    int64_t failed_generation; /* the source's generation at the last failure */

    /* Reading its rows. */
    struct read_size read_size, watch_size;
    char *failed_column;   /* the last column that alone kept a row from being read whole, or NULL */
    int64_t deferred_keys; /* counts the keys that were not read because their tenant could not be */

    /* Publishing its changes. */
    struct table_batch batch;
    struct workload workload;
    struct lag lag;
    int64_t spent_us; /* on it, in the shared cycle that is running */

    /* When to try its due tenants and its triggers next, on clock_ms. */
    int64_t tenants_at, triggers_at, triggers_pause_ms;

    /* Its marks. */
    struct coverage coverage;
    int64_t active_at;  /* when it last had something to say, on clock_ms */
    int64_t idle_since; /* the version of the mark after which heartbeats speak for it, or 0 if it is not idle */
};

struct tables {
    struct pg *pg;
    const char *subject;
    int64_t epoch; /* of the relay's lease */
    int64_t generation;
    struct table *items;
    struct stream *streams;
    size_t count;
    bool has_kept_columns; /* see outbox/relay/kept_columns.h */
    bool has_news;         /* something has happened that covering marks should tell the sink soon */
    bool has_idle_changes; /* a table has become idle, or is no longer */
};

/* Reads the tables afresh. It fails, transiently, if they are no longer the tables that the sink is attached to. */
bool tables_load(struct tables *tables, struct error *error) MUST_CHECK;
void tables_finish(struct tables *tables);
/* The table that a capture id belongs to. NULL if the id is from an earlier layout, whose changes a refill replaces. */
struct table *tables_find(const struct tables *tables, int64_t capture_id);

bool table_is_readable(const struct table *table);
bool table_is_lagging(const struct table *table);
/* Has the table get marks, at least for a while, even if it was idle. */
void table_wake(struct tables *tables, struct table *table);
/* Answers a failed statement about a table. Returns false if it is the connection that has failed. */
bool table_pause(struct tables *tables, struct table *table, struct error *error) MUST_CHECK;
void table_resume(struct tables *tables, struct table *table);

/* Requests a full refill that marks wait for, and logs its cause. This loads the tables afresh. */
bool table_request_full_refill(struct tables *tables, struct table *table, const char *cause, struct error *error)
    MUST_CHECK;
/* Logs the cause of a full refill that the source has requested by itself. */
void table_log_full_refill(const struct table *table, const char *cause);

void workload_finish(struct workload *workload);
