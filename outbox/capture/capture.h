/* Capture tells the relay which rows have changed. It gives only their identities: the relay reads the rows, gives them
 * versions and publishes them, and nothing after this interface knows how the changes were found.
 *
 * Changes come in cycles. A cycle comes in pages, and has only changes that can be read by then. One that gives a
 * snapshot completes the changes that this sees. All
 * tables share these cycles, but for those that the relay has set aside, which go at a pace of their own. A table is
 * named by its first capture id. */
#pragma once

#include "common/list.h"
#include "common/pg/constants.h"
#include "outbox/lease.h"

enum {
    /* A page is published table by table, so the larger it is, the fewer requests each topic's partitions cost. */
    PAGE_CHANGES = 65536,
    PAGE_BYTES = 4 << 20,
    SHARED_CYCLES = 0, /* in place of a table */
};

/* The changes to one indexed or watched table, or the notes about a table. */
struct changed_keys {
    int64_t capture_id;    /* which table; see CAPTURE_IDS_PER_TABLE */
    struct buffer keys;    /* a binary SQL array with each identity once; for a watched table, the columns noted */
    int64_t oldest_change; /* the source's time */
    bool has_lost_keys;    /* some rows changed that could not be named, so the table must be resynced */
};

struct poll {
    struct pg *pg;
    int64_t epoch;
    int64_t table; /* or SHARED_CYCLES */
    int64_t last_version;
    bool wants_snapshot; /* A snapshot may cost something, and so come only when asked for, or some cycles later. */
};

struct change_page {
    /* If a shared cycle gives a snapshot, its last page has it. It is borrowed until the next poll. */
    const char *snapshot;
    int64_t time;  /* all that had committed by then, on the source's clock, is in this cycle or an earlier one */
    int64_t as_of; /* the poll's last_version when it was taken */

    int64_t generation;   /* of the tables' definitions; the capture ids belong to this one */
    int64_t newest_token; /* when the last token among these changes was taken, or 0 if there is none */
    int64_t change_count;
    bool has_more; /* the cycle goes on */
    LIST_OF(struct changed_keys) tables;
};

/* The next stage durably holds all that has been polled, but for the last page of each table that is set aside. */
struct acknowledgement {
    int64_t epoch;
    int64_t version;    /* every table has a mark at or above this, unless it rests */
    const char *roster; /* of those that rest; NULL if it is the same as last time */
    bool has_backlog;   /* the relay is busy, and forgetting can wait */
    bool is_stuck;      /* some changes get nowhere */
};

struct capture {
    /* Makes the next cycle start from the oldest change that has not been acknowledged, with no table set aside. It
     * also lets go of all that another process would need in order to take over. */
    void (*rewind)(struct capture *capture);
    /* Fills an empty page, which the caller finishes. A table's own cycle ends where the last shared one did, and none
     * may begin in the middle of a shared one. After a failure, rewind() must come next. */
    bool (*poll)(struct capture *capture, const struct poll *poll, struct change_page *page, struct error *error);
    /* Waits that long, or less if it hears of a change. Returns false if asked to stop. */
    bool (*await)(struct capture *capture, int64_t milliseconds);
    /* Makes the table's share of the last shared page its own last page. The rest of that cycle is its first. */
    void (*set_aside)(struct capture *capture, int64_t table);
    /* For a table that is done with all that the shared cycles have passed. */
    void (*take_back)(struct capture *capture, int64_t table);
    /* Allows the changes to be forgotten. It must not wait. */
    void (*acknowledge)(struct capture *capture, const struct acknowledgement *acknowledgement);
    /* Forgets them. This one runs on the lease's thread, with the capture as its context. */
    lease_upkeep *clean_up;
    void (*destroy)(struct capture *capture);
};

static inline int64_t table_of_capture_id(int64_t capture_id)
{
    return imaxabs(capture_id) / CAPTURE_IDS_PER_TABLE * CAPTURE_IDS_PER_TABLE;
}

static inline void change_page_finish(struct change_page *page)
{
    each (table, page->tables)
        buffer_finish(&table->keys);
    free(page->tables.items);
}

#define AUTO_PAGE __attribute__((cleanup(change_page_finish)))
