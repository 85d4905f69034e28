#include "outbox/capture/parcels.h"

#include "common/clock.h"
#include "common/pg/array.h"

static bool has_room(const struct parcel *parcel, const struct transaction *transaction, int64_t capture_id)
{
    return parcel->capture_id == capture_id && parcel->transaction.state == transaction->state &&
           (transaction->state == PARCEL_READY || parcel->transaction.xid == transaction->xid) && !parcel->spooled &&
           parcel->count < PAGE_CHANGES && parcel->keys.length < PAGE_BYTES;
}

static size_t find_room(struct parcels *parcels, const struct transaction *transaction, int64_t capture_id)
{
    for (size_t place = parcels->count; place; place--)
        if (has_room(&parcels->items[place - 1], transaction, capture_id))
            return place - 1;
    struct parcel *parcel =
        list_add(*parcels, (struct parcel){++parcels->last_number, capture_id, *transaction, .opened_at = clock_ms()});

    pg_array_start(&parcel->keys, PG_ELEMENT_TEXT);
    return parcels->count - 1;
}

void parcels_add(struct parcels *parcels, const struct transaction *transaction, int64_t capture_id, struct bytes key,
                 size_t *hint)
{
    if (*hint >= parcels->count || !has_room(&parcels->items[*hint], transaction, capture_id))
        *hint = find_room(parcels, transaction, capture_id);
    struct parcel *parcel = &parcels->items[*hint];

    parcel->count++;
    parcel->has_lost_keys |= !key.data;
    if (key.data)
        pg_array_add(&parcel->keys, key);
}

void parcels_commit(struct parcels *parcels, const struct transaction *transaction)
{
    each (parcel, *parcels)
        if (parcel->transaction.state == PARCEL_STREAMED && parcel->transaction.xid == transaction->xid)
            parcel->transaction = *transaction;
}

static bool is_streamed_by(const struct parcel *parcel, const void *xid)
{
    return parcel->transaction.state == PARCEL_STREAMED && parcel->transaction.xid == *(const uint64_t *)xid;
}

void parcels_abort(struct parcels *parcels, uint64_t xid)
{
    parcels_drop(parcels, is_streamed_by, &xid);
}

void parcels_reveal(struct parcels *parcels, const struct snapshot *snapshot)
{
    each (parcel, *parcels)
        if (parcel->transaction.state == PARCEL_COMMITTED && snapshot_sees(snapshot, parcel->transaction.xid))
            parcel->transaction.state = PARCEL_READY;
}

void parcels_drop(struct parcels *parcels, bool (*picks)(const struct parcel *parcel, const void *context),
                  const void *context)
{
    size_t staying = 0;

    each (parcel, *parcels) {
        if (!picks(parcel, context)) {
            parcels->items[staying++] = *parcel;
            continue;
        }
        buffer_finish(&parcel->keys);
        if (parcel->spooled)
            list_add(parcels->emptied, parcel->spooled);
    }
    parcels->count = staying;
}

/* The slot sends an open transaction again whatever is confirmed, and the spool keeps what is visible. */
int64_t parcels_floor(const struct parcels *parcels, int64_t reached)
{
    each (parcel, *parcels)
        if (parcel->transaction.state == PARCEL_COMMITTED ||
            (parcel->transaction.state != PARCEL_STREAMED && !parcel->spooled))
            reached = least(reached, parcel->transaction.floor);
    return reached;
}

void parcels_finish(struct parcels *parcels)
{
    each (parcel, *parcels)
        buffer_finish(&parcel->keys);
    free(parcels->items);
    free(parcels->emptied.items);
    *parcels = (struct parcels){0};
}
