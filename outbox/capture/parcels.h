/* Decoded changes, from their arrival until the relay is done with them. A parcel has changes of one capture id. This
 * touches no server. */
#pragma once

#include "outbox/capture/capture.h"
#include "outbox/capture/snapshot.h"

enum parcel_state {
    PARCEL_STREAMED,  /* its transaction is still open */
    PARCEL_COMMITTED, /* but other sessions do not see that yet, so a read would give the old rows */
    PARCEL_READY,
    PARCEL_TAKEN, /* it is in a page that the relay has yet to finish */
};

/* The transaction that is being decoded. */
struct transaction {
    enum parcel_state state;
    uint64_t xid;
    int64_t time;  /* of its commit; for an open one, ours */
    int64_t floor; /* a slot that is confirmed no further than this will send it again */
};

struct parcel {
    int64_t number, capture_id;
    struct transaction transaction; /* the first of them, if it has ready changes of several */
    struct buffer keys;             /* a binary SQL array, which is empty once it is spooled */
    int64_t count;
    bool has_lost_keys;
    int64_t spooled;   /* its number in outdex.spool, or 0 */
    int64_t opened_at; /* on clock_ms */
};

/* Zero is none. */
struct parcels {
    struct parcel *items;
    size_t count;
    int64_t last_number;
    LIST_OF(int64_t) emptied; /* rows of outdex.spool that the next acknowledgement frees */
};

/* A key with no data stands for rows that cannot be named. `hint` speeds up the next call for the same capture id. */
void parcels_add(struct parcels *parcels, const struct transaction *transaction, int64_t capture_id, struct bytes key,
                 size_t *hint);
/* These end a transaction that was streamed. */
void parcels_commit(struct parcels *parcels, const struct transaction *transaction);
void parcels_abort(struct parcels *parcels, uint64_t xid);
/* Makes those ready whose commits the snapshot sees. */
void parcels_reveal(struct parcels *parcels, const struct snapshot *snapshot);
/* Forgets those that the test picks. */
void parcels_drop(struct parcels *parcels, bool (*picks)(const struct parcel *parcel, const void *context),
                  const void *context);

/* How far the slot may be confirmed without losing any of them. It is at most `reached`. */
int64_t parcels_floor(const struct parcels *parcels, int64_t reached);
void parcels_finish(struct parcels *parcels);
