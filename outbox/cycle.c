#include "outbox/cycle.h"

#include "common/clock.h"
#include "outbox/reader.h"

enum {
    COVERING_MARK_MS = 1000
};

void cycles_start_over(struct cycles *cycles)
{
    cycles->capture->rewind(cycles->capture);
    cycles->publisher->previous.time = 0;
    cycles->publisher->tables->wants_covering_mark = true;
}

static bool publish_changes(struct publisher *publisher, const struct changed_keys *changed, struct error *error)
{
    struct table *table = tables_find(publisher->tables, changed->capture_id);

    if (!table || !table_is_readable(table))
        return true;
    if (changed->has_lost_keys)
        return table_follow(publisher->tables, table, true, error);
    if (!table->batch.oldest_change || changed->oldest_change < table->batch.oldest_change)
        table->batch.oldest_change = changed->oldest_change;
    if (changed->capture_id == table->capture_id)
        return publish_rows(publisher, table, buffer_bytes(&changed->keys), error);
    return publish_watched(publisher, table, (size_t)(changed->capture_id - table->capture_id - 1),
                           buffer_bytes(&changed->keys), error);
}

static bool needs_fresh_fingerprint(const struct tables *tables, const struct change_page *page)
{
    each (changed, page->tables) {
        const struct table *table = tables_find(tables, changed->capture_id);

        if (table && table_needs_fresh_fingerprint(table))
            return true;
    }
    return false;
}

static bool publish_page(struct publisher *publisher, const struct change_page *page, struct error *error)
{
    struct tables *tables = publisher->tables;

    text_replace(&publisher->present.snapshot, page->snapshot);
    publisher->present.time = page->time;
    publisher->version_floor = greatest(publisher->version_floor, page->newest_token);
    tables->wants_covering_mark |= page->newest_token != 0;
    if (page->generation != tables->generation && !tables_load(tables, error))
        return false;
    if (needs_fresh_fingerprint(tables, page) && !tables_check(tables, error))
        return false;
    each (changed, page->tables)
        if (!publish_changes(publisher, changed, error))
            return false;
    return true;
}

/* This follows a delivery that gave every table a mark, so one version tells what the next stage must hold of all. */
static void acknowledge(struct cycles *cycles)
{
    const struct publisher *publisher = cycles->publisher;
    struct acknowledgement acknowledgement = {publisher->epoch, .version = publisher->batch.first_version};

    cycles->acknowledged_at = clock_ms();
    if (publisher->sink->state(publisher->sink) != SINK_WHOLE)
        return;
    each (table, *publisher->tables)
        if (table->is_paused)
            list_add(acknowledgement.unfinished, table->capture_id);
    cycles->capture->acknowledge(cycles->capture, &acknowledgement);
    free(acknowledgement.unfinished.items);
}

static enum marks marks_due(const struct cycles *cycles, bool has_more)
{
    if (has_more)
        return clock_ms() - cycles->acknowledged_at >= COVERING_MARK_MS ? MARKS_FOR_ALL : MARKS_BACKLOG;
    return cycles->publisher->tables->wants_covering_mark ? MARKS_COVERING : MARKS_LIVE;
}

static void note_covered(struct cycles *cycles, int64_t newest_token)
{
    struct tables *tables = cycles->publisher->tables;

    cycles->covered_at = clock_ms();
    /* A token that is newer than this cycle's time is not covered yet, and neither are rows that were spilled. */
    tables->wants_covering_mark = newest_token >= cycles->publisher->present.time;
    each (table, *tables) {
        tables->wants_covering_mark |= table->has_spilled;
        if (!table->is_paused && table->resync.first_version == RESYNC_NONE)
            retry_succeeded(&table->retry, table->subject);
    }
}

static bool deliver_page(struct cycles *cycles, bool has_more, int64_t newest_token, struct error *error)
{
    struct tables *tables = cycles->publisher->tables;
    enum marks marks = marks_due(cycles, has_more);

    /* The fingerprints are compared after the snapshot was taken, so no mark covers a change that capture missed. */
    if ((marks == MARKS_COVERING && !tables_check(tables, error)) ||
        !publisher_deliver(cycles->publisher, marks, error))
        return false;
    if (marks >= MARKS_FOR_ALL)
        acknowledge(cycles);
    if (marks == MARKS_COVERING)
        note_covered(cycles, newest_token);
    each (table, *tables)
        table->batch.oldest_change = 0;
    return true;
}

bool cycle_run(struct cycles *cycles, int64_t *changes, struct error *error)
{
    struct publisher *publisher = cycles->publisher;
    int64_t newest_token = 0;

    /* A token from a read-only transaction is covered only by a snapshot that follows a later version. */
    if (publisher->tables->count && clock_ms() - cycles->covered_at >= COVERING_MARK_MS) {
        if (!publisher_tick(publisher, error))
            return false;
        publisher->tables->wants_covering_mark = true;
    }
    publisher->present.as_of = publisher->last_version;
    each (table, *publisher->tables)
        table->has_spilled = false;
    for (bool has_more = true; has_more;) {
        __attribute__((cleanup(change_page_finish))) struct change_page page = {0};

        if (!cycles->capture->poll(cycles->capture, publisher->pg, &page, error))
            return false;
        has_more = page.has_more;
        newest_token = greatest(newest_token, page.newest_token);
        *changes += page.change_count;
        if (!publish_page(publisher, &page, error) || !deliver_page(cycles, has_more, newest_token, error))
            return false;
    }
    text_replace(&publisher->previous.snapshot, publisher->present.snapshot);
    publisher->previous.time = publisher->present.time;
    publisher->previous.as_of = publisher->present.as_of;
    return true;
}
