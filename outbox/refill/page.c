#include "outbox/refill/page.h"

#include "common/pg/array.h"
#include "outbox/publish/reader.h"
#include "outbox/timing.h"

bool refill_page_publish(struct refill_page *page, struct bytes keys, struct error *error)
{
    struct table *table = page->table;
    size_t count = pg_array_count(keys), done = 0;
    int64_t deferred = table->deferred_keys;

    for (size_t before = SIZE_MAX; done < count && done != before && !table->is_paused;) {
        before = done;
        if (!publish_slice(page->publisher, table, keys, &done, false, error))
            return false;
    }
    if (table->deferred_keys != deferred)
        page->pause_ms = DEFERRED_TENANT_MS;
    else if (done == count)
        page->is_published = true;
    page->rows = page->is_published ? (int64_t)count : 0;
    return true;
}
