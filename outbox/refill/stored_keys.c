#include "outbox/refill/stored_keys.h"

#include "common/pg/array.h"
#include "outbox/publish/reader.h"

/* These keys are published like those of any change. So if a tenant is deferred, the page counts as done: that tenant
 * has kept its keys, and gets a refill of its own for them. */
bool stored_keys_publish_page(struct refill_page *page, struct error *error)
{
    struct table *table = page->table;
    int64_t before = page->refill->cursor ? strtoll(page->refill->cursor, NULL, 10) : 0;
    int64_t deferred = table->deferred_keys;
    size_t most = table->read_size.rows, done = 0;
    struct pg_statement *statement =
        PG_STATEMENT("select outdex.next_refill_keys($1, $2, $3)", PG_INTEGER(page->refill->number), PG_INTEGER(before),
                     PG_INTEGER(most));

    statement->binary_result = true;
    AUTO_RESULT PGresult *result = pg_execute(page->publisher->pg, statement, error);
    if (!result)
        return table_pause(page->publisher->tables, table, error);
    struct bytes keys = pg_value(result);
    if (pg_array_count(keys) && !publish_slice(page->publisher, table, keys, &done, false, error))
        return false;

    if (table->deferred_keys != deferred)
        coverage_forget_next(&table->coverage);
    page->is_published = !table->is_paused;
    page->is_last = done == pg_array_count(keys) && done < most;
    page->rows = (int64_t)done;
    page->cursor = text_format("%" PRId64, before + page->rows);
    return true;
}
