#include "outbox/capture/spool.h"

#include "common/clock.h"
#include "common/pg/array.h"

enum {
    MOST_BYTES_IN_MEMORY = 8 << 20,
    LONGEST_IN_MEMORY_MS = 10000,
};

bool spool_take_over(struct pg *pg, struct parcels *parcels, struct error *error)
{
    enum {
        NUMBER,
        HOOK,
        NOTED_AT,
        CHANGES
    };
    AUTO_RESULT PGresult *rows = pg_query(pg, error, "select * from outdex.take_over_spool()");

    for (int row = 0; row < PQntuples(rows); row++)
        list_add(*parcels, (struct parcel){++parcels->last_number,
                                           pg_integer(rows, row, HOOK),
                                           {PARCEL_READY, .time = pg_integer(rows, row, NOTED_AT)},
                                           .count = pg_integer(rows, row, CHANGES),
                                           .spooled = pg_integer(rows, row, NUMBER)});
    return rows != NULL;
}

static bool spool(struct pg *pg, struct parcel *parcel, struct error *error)
{
    const struct transaction *transaction = &parcel->transaction;
    struct pg_statement *statement = PG_STATEMENT(
        "insert into outdex.spool (keys, hook, xid, noted_at, changes) values ($1, $2, $3, $4, $5) returning number",
        parcel->has_lost_keys ? NULL : parcel->keys.data, PG_INTEGER(parcel->capture_id),
        transaction->state < PARCEL_READY ? PG_INTEGER(transaction->xid) : NULL, PG_INTEGER(transaction->time),
        PG_INTEGER(parcel->count));

    statement->lengths = (const int[5]){(int)parcel->keys.length};
    statement->formats = (const int[5]){1};
    if (!pg_execute_number(pg, statement, &parcel->spooled, error))
        return false;
    buffer_finish(&parcel->keys);
    return true;
}

/* The oldest stay in memory, since they will be needed first. */
static bool spool_beyond(struct pg *pg, struct parcels *parcels, size_t most_bytes, struct error *error)
{
    int64_t overdue = clock_ms() - LONGEST_IN_MEMORY_MS;
    size_t bytes = 0;

    each (parcel, *parcels) {
        bool is_overdue = parcel->transaction.state >= PARCEL_READY && parcel->opened_at < overdue;

        /* One that is still filling would only be followed by another small one. */
        bytes += parcel->keys.length;
        if (!parcel->spooled &&
            (is_overdue || bytes > 2 * most_bytes || (bytes > most_bytes && parcel->count >= PAGE_CHANGES)) &&
            !spool(pg, parcel, error))
            return false;
    }
    return true;
}

bool spool_excess(struct pg *pg, struct parcels *parcels, struct error *error)
{
    return spool_beyond(pg, parcels, MOST_BYTES_IN_MEMORY, error);
}

bool spool_all(struct pg *pg, struct parcels *parcels, struct error *error)
{
    return spool_beyond(pg, parcels, 0, error);
}

bool spool_read(struct pg *pg, const struct parcel *parcel, struct changed_keys *changed, struct error *error)
{
    struct pg_statement *statement =
        PG_STATEMENT("select keys from outdex.spool where number = $1", PG_INTEGER(parcel->spooled));

    statement->binary_result = true;
    AUTO_RESULT PGresult *row = parcel->spooled ? pg_execute(pg, statement, error) : NULL;
    struct bytes keys = parcel->spooled ? pg_value(row) : buffer_bytes(&parcel->keys);
    if (parcel->spooled && !row)
        return false;
    if (parcel->spooled && !PQntuples(row)) { /* It was traded for a resync, or moved to the outbox. */
        error_record(error, ERROR_SERVER, "outdex.spool has changed");
        error->transient = true;
        return false;
    }
    *changed = (struct changed_keys){parcel->capture_id, .oldest_change = parcel->transaction.time,
                                     .has_lost_keys = parcel->has_lost_keys || !keys.data};
    pg_array_distinct(&changed->keys, keys);
    return true;
}
