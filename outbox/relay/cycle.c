#include "outbox/relay/cycle.h"

#include "common/clock.h"
#include "outbox/relay/lagging.h"
#include "outbox/relay/workload.h"
#include "outbox/timing.h"

static bool should_lag(const struct cycles *cycles, const struct table *table)
{
    return workload_is_blocked(table) ||
           scheduler_should_lag(cycles->publisher->tables->count, clock_read_us(CLOCK_MONOTONIC) - cycles->began_us,
                                table->spent_us);
}

/* `is_last` says that the batch is likely to end after this table's rows, with MARKS_LIVE. */
static bool publish_share(struct cycles *cycles, struct table *table, bool has_more, bool is_last, struct error *error)
{
    struct publisher *publisher = cycles->publisher;

    if (!table->is_paused && !fingerprint_check_before_page(publisher->tables, table, error))
        return false;
    while (!workload_is_empty(&table->workload) && !should_lag(cycles, table)) {
        int64_t began_us = publisher_reading_clock_us(publisher);

        if (!workload_step(publisher, table, is_last, error))
            return false;
        table->spent_us += publisher_reading_clock_us(publisher) - began_us;
    }
    if (!workload_is_empty(&table->workload))
        lagging_begin(cycles->capture, publisher, table, has_more);
    return true;
}

/* The table whose rows are read last in a small cycle that is going to end with MARKS_LIVE, or NULL. It is also
 * NULL if that table has partitions: the read would be a second statement, whose plan may take many megabytes. */
static const struct table *last_of_small_cycle(const struct cycles *cycles, const struct change_page *page)
{
    const struct tables *tables = cycles->publisher->tables;
    const struct table *last = NULL;

    if (page->has_more || page->change_count > SMALL_CYCLE_CHANGES ||
        scheduler_wants_cover(cycles->scheduler, tables->has_news, clock_ms()))
        return NULL;
    each (table, *tables)
        if (!table_is_lagging(table) && !workload_is_empty(&table->workload))
            last = table;
    return last && !last->layout.has_partitions ? last : NULL;
}

static bool publish_page(struct cycles *cycles, const struct change_page *page, struct error *error)
{
    struct publisher *publisher = cycles->publisher;
    struct tables *tables = publisher->tables;

    publisher->shared_pages++;
    if (page->snapshot)
        moment_set(&publisher->present, (struct moment){(char *)page->snapshot, page->time, page->as_of});
    if (page->newest_token) {
        publisher->version_floor = greatest(publisher->version_floor, page->newest_token);
        scheduler_note_token(cycles->scheduler);
    }
    if (page->generation != tables->generation && !tables_load(tables, error))
        return false;
    lagging_end_outdated(cycles->capture, tables);

    each (changed, page->tables) {
        struct table *table = tables_find(tables, changed->capture_id);

        if (table)
            workload_add(table, changed);
    }
    const struct table *last = last_of_small_cycle(cycles, page);
    each (table, *tables)
        if (!table_is_lagging(table) && !workload_is_empty(&table->workload) &&
            !publish_share(cycles, table, page->has_more, table == last, error))
            return false;
    return true;
}

/* This follows a delivery that gave a mark to every table that is not idle. So that delivery's first version says what
 * the sink must hold of all those tables. */
static void acknowledge(struct cycles *cycles, bool has_more)
{
    const struct publisher *publisher = cycles->publisher;
    struct acknowledgement acknowledgement = {publisher->epoch, publisher->batch.first_version,
                                              .has_backlog = has_more};

    if (publisher->sink->state(publisher->sink) != SINK_WHOLE)
        return;
    each (table, *publisher->tables) {
        acknowledgement.is_stuck |= table->is_paused;
        acknowledgement.has_backlog |= table_is_lagging(table) && !table->is_paused;
    }
    if (cycles->acknowledged_idle_version != publisher->idle.version)
        acknowledgement.idle_tables = publisher->idle.list;
    cycles->acknowledged_idle_version = publisher->idle.version;
    cycles->capture->acknowledge(cycles->capture, &acknowledgement);
}

static void note_covered(struct cycles *cycles, int64_t newest_token)
{
    struct tables *tables = cycles->publisher->tables;

    tables->has_news = false;
    if (newest_token >= cycles->publisher->present.time) /* It was taken after this cycle's snapshot. */
        scheduler_note_token(cycles->scheduler);
    each (table, *tables)
        if (!table->is_paused && !table_is_lagging(table) && !refill_queue_has_store_work(&table->refills))
            retry_succeeded(&table->retry, table->subject);
}

static bool deliver_page(struct cycles *cycles, const struct change_page *page, int64_t newest_token,
                         struct error *error)
{
    struct tables *tables = cycles->publisher->tables;
    int64_t began = clock_ms();

    scheduler_note_lag(cycles->scheduler, lagging_is_any_catching_up(tables));
    enum marks marks =
        scheduler_marks(cycles->scheduler, page->has_more, page->snapshot != NULL, tables->has_news, began);

    /* The fingerprints are compared after the snapshot was taken, so no mark covers a change that capture missed. */
    if (marks == MARKS_COVERING && !fingerprints_check(cycles->fingerprints, tables, error))
        return false;
    if (!publisher_deliver(cycles->publisher, marks, error))
        return false;
    scheduler_note_marks(cycles->scheduler, marks, began, clock_ms());
    if (marks >= MARKS_FOR_ALL)
        acknowledge(cycles, page->has_more);
    if (marks == MARKS_COVERING)
        note_covered(cycles, newest_token);
    return true;
}

bool cycle_run(struct cycles *cycles, struct error *error)
{
    struct publisher *publisher = cycles->publisher;
    struct tables *tables = publisher->tables;
    int64_t changes = 0, newest_token = 0;

    /* A token from a read-only transaction is covered only by a snapshot that is taken after a later version. */
    if (tables->count && scheduler_is_cover_stale(cycles->scheduler, cycles->fingerprints->stamp_us, clock_ms())) {
        if (!publisher_tick(publisher, error))
            return false;
        tables->has_news = true;
    }
    cycles->began_us = clock_read_us(CLOCK_MONOTONIC);
    each (table, *tables)
        table->spent_us = 0;

    for (bool has_more = true; has_more;) {
        AUTO_PAGE struct change_page page = {0};
        struct poll poll = {publisher->pg, publisher->epoch, SHARED_CYCLES, publisher->last_version,
                            scheduler_wants_cover(cycles->scheduler, tables->has_news, clock_ms())};

        if (!cycles->capture->poll(cycles->capture, &poll, &page, error))
            return false;
        has_more = page.has_more;
        newest_token = greatest(newest_token, page.newest_token);
        changes += page.change_count;
        if (!publish_page(cycles, &page, error) || !deliver_page(cycles, &page, newest_token, error))
            return false;
    }
    moment_set(&publisher->previous, publisher->present);
    scheduler_note_cycle(cycles->scheduler, changes, clock_read_us(CLOCK_MONOTONIC) - cycles->began_us, clock_ms());
    return true;
}
