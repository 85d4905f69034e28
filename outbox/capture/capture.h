/* Capture tells the relay which rows have changed. It gives only their identities: the relay reads the rows, gives them
 * versions and publishes them, and nothing after this interface knows how the changes were found.
 *
 * Changes come in cycles. A cycle has all changes that one snapshot sees and the last cycle's did not, in pages. */
#pragma once

#include "common/list.h"
#include "outbox/lease.h"

enum {
    PAGE_CHANGES = 8192
};

/* The changes to one indexed or watched table. */
struct changed_keys {
    int64_t capture_id;    /* which table; see CAPTURE_IDS_PER_TABLE */
    struct buffer keys;    /* a binary SQL array with each identity once; for a watched table, the columns noted */
    int64_t oldest_change; /* the source's time */
    bool has_lost_keys;    /* some rows changed that could not be named, so the table must be resynced */
};

struct change_page {
    /* These two are the same on every page of a cycle. The snapshot is borrowed until the next poll. */
    const char *snapshot;
    int64_t time; /* all that had committed by then, on the source's clock, is in this cycle or an earlier one */

    int64_t generation;   /* of the tables' definitions; the capture ids belong to this one */
    int64_t newest_token; /* when the last token among these changes was taken, or 0 if there is none */
    int64_t change_count;
    bool has_more; /* the cycle goes on */
    LIST_OF(struct changed_keys) tables;
};

/* What the next stage holds durably: all changes that have been polled so far, but for those of some tables. */
struct acknowledgement {
    int64_t epoch;
    int64_t version;             /* every table has a mark at or above this */
    LIST_OF(int64_t) unfinished; /* the first capture ids of the tables whose changes must be kept */
};

struct capture {
    /* Makes the next cycle start from the oldest change that has not been acknowledged. */
    void (*rewind)(struct capture *capture);
    /* Fills an empty page, which the caller finishes. After a failure, rewind() must come next. */
    bool (*poll)(struct capture *capture, struct pg *pg, struct change_page *page, struct error *error);
    /* Allows the changes to be forgotten. It must not wait. */
    void (*acknowledge)(struct capture *capture, const struct acknowledgement *acknowledgement);
    /* Forgets them. This one runs on the lease's thread, with the capture as its context. */
    lease_upkeep *clean_up;
    void (*destroy)(struct capture *capture);
};

static inline void change_page_finish(struct change_page *page)
{
    each (table, page->tables)
        buffer_finish(&table->keys);
    free(page->tables.items);
}
