#include "outbox/refill/vanished.h"

#include "common/clock.h"
#include "common/pg/array.h"
#include "outbox/publish/reader.h"
#include "outbox/timing.h"

static bool refill_table_instead(struct refill_page *page, const char *obstacle, struct error *error)
{
    AUTO_FREE char *cause = text_format("a %s's rows are gone, and %s",
                                        page->table->definition.has_tenants ? "tenant" : "partition", obstacle);

    return table_request_full_refill(page->publisher->tables, page->table, cause, error);
}

/* Gives those of the keys that name no row. A row that does exist needs nothing from this refill: a trigger has noted
 * it, or its partition has a refill of its own. */
static PGresult *find_vanished(const struct refill_page *page, struct bytes keys, struct error *error)
{
    struct pg *pg = page->publisher->pg;
    AUTO_RESULT PGresult *query =
        pg_query(pg, error, "select outdex.vanished_query($1)", PG_INTEGER(page->refill->number));

    if (query && !pg_value(query).data) { /* The refill has been cancelled, and the next cycle will find that out. */
        error_record(error, ERROR_SERVER, "the table has changed");
        error->transient = true;
    }
    if (!pg_value(query).data)
        return NULL;
    return query_keys(
        pg, keys, &(struct pg_statement){pg_value(query).data, .binary_result = true, .is_short_lived = true}, error);
}

/* Stores the keys in the source, in case the Kafka transaction with their deletes is aborted; see
 * sql/routines/source/refill/vanished_keys.sql. With no broker there is no such transaction. */
static bool keep_until_committed(const struct refill_page *page, struct bytes keys, struct error *error)
{
    if (!page->publisher->tables->streams[page->table->stream].topic)
        return true;
    AUTO_RESULT PGresult *result =
        query_keys(page->publisher->pg, keys,
                   PG_STATEMENT("select outdex.keep_vanished_keys($1, $2)", PG_INTEGER(page->refill->number)), error);
    return result != NULL;
}

static bool may_pass(const struct pg *pg, const struct error *error)
{
    return error->transient || error->timed_out || pg_is_lost(pg) || error_is(error, "42501") ||
           error_is(error, SQLSTATE_RENAMED);
}

static bool publish_listed_keys(struct listing *listing, struct refill_page *page, struct error *error)
{
    AUTO_BUFFER struct buffer keys = {0};

    listing_peek(listing, (size_t)least(page->most_rows, BATCH_RECORDS), &keys);
    AUTO_RESULT PGresult *vanished = find_vanished(page, buffer_bytes(&keys), error);
    if (!vanished && may_pass(page->publisher->pg, error))
        return table_pause(page->publisher->tables, page->table, error);
    if (!vanished)
        return refill_table_instead(page, "its bounds no longer fit the table", error);
    if (!pg_value(vanished).data) { /* Their tenant must be followed first. */
        page->pause_ms = DEFERRED_TENANT_MS;
        return true;
    }
    if (!keep_until_committed(page, pg_value(vanished), error))
        return table_pause(page->publisher->tables, page->table, error);
    if (!refill_page_publish(page, pg_value(vanished), error))
        return false;
    page->metered_rows = page->rows;
    if (page->is_published)
        page->cursor = listing_consume(listing, pg_array_count(buffer_bytes(&keys)));
    return true;
}

/* Rows that are still on their way to a store must be listed too. So a store is asked only once it has had this mark.
 */
static bool send_mark(struct listing *listing, struct refill_page *page, struct error *error)
{
    page->table->batch.needs_mark = true;
    if (!publisher_deliver(page->publisher, MARKS_BACKLOG, error))
        return false;
    listing_note_mark(listing, page->publisher->batch.first_version);
    return true;
}

bool vanished_publish_page(struct listings *listings, struct refill_page *page, struct error *error)
{
    const struct refill *refill = page->refill;
    const struct stream *stream = &page->publisher->tables->streams[page->table->stream];
    struct listing *listing =
        listings_find(listings, &(struct listing_order){.refill = refill->number,
                                                        .stream = page->table->stream,
                                                        .table = stream->table,
                                                        .bounds = refill->store_bounds,
                                                        .lacking_columns = refill->lacking_columns,
                                                        .first_version = refill->first_version,
                                                        .needs_all_rows = stream->topic && !refill->is_for_stores_only,
                                                        .cursor = refill->cursor});

    switch (listing ? listing_state(listing) : LISTING_AT_WORK) {
    case LISTING_WANTS_MARK:
        return send_mark(listing, page, error);
    case LISTING_HAS_KEYS:
        return publish_listed_keys(listing, page, error);
    case LISTING_DONE:
        page->is_published = page->is_last = true;
        return true;
    case LISTING_FAILED:
        return refill_table_instead(page, listing_failure(listing), error);
    default:
        page->pause_ms = listing ? REFILL_WAIT_MS : SHORTEST_LISTING_PAUSE_MS;
        return true;
    }
}
