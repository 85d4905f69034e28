#include "outbox/relay/lagging.h"

#include "common/clock.h"
#include "outbox/refill/fingerprints.h"
#include "outbox/relay/workload.h"

void lagging_begin(struct capture *capture, const struct publisher *publisher, struct table *table, bool has_more)
{
    struct lag *lag = &table->lag;

    lag->capture_id = table->workload.capture_id;
    lag->has_more = has_more;
    lag->shared_pages = publisher->shared_pages;
    moment_set(&lag->reached, publisher->previous);
    moment_set(&lag->heading_for, publisher->present);
    capture->begin_lag(capture, lag->capture_id);
}

static void end_lag(struct capture *capture, struct table *table)
{
    capture->end_lag(capture, table->lag.capture_id);
    table->lag.capture_id = 0;
}

void lagging_end_outdated(struct capture *capture, struct tables *tables)
{
    each (table, *tables)
        if (table_is_lagging(table) && table->lag.capture_id != table->capture_id) {
            end_lag(capture, table);
            workload_finish(&table->workload);
        }
}

bool lagging_can_catch_up(const struct table *table)
{
    return table_is_lagging(table) && !workload_is_blocked(table);
}

bool lagging_is_any_catching_up(const struct tables *tables)
{
    each (table, *tables)
        if (lagging_can_catch_up(table))
            return true;
    return false;
}

static bool poll_own_page(struct capture *capture, const struct publisher *publisher, struct table *table,
                          struct error *error)
{
    AUTO_PAGE struct change_page page = {0};
    struct poll poll = {publisher->pg, publisher->epoch, .table = table->lag.capture_id};

    if (!table->lag.has_more) {
        moment_set(&table->lag.heading_for, publisher->present);
        table->lag.shared_pages = publisher->shared_pages;
    }
    if (!capture->poll(capture, &poll, &page, error))
        return false;
    table->lag.has_more = page.has_more;
    each (changed, page.tables)
        workload_add(table, changed);
    return true;
}

static bool publish_own_page(struct capture *capture, struct publisher *publisher, struct table *table, int64_t until,
                             struct error *error)
{
    if (workload_is_empty(&table->workload) && !poll_own_page(capture, publisher, table, error))
        return false;
    if (!workload_is_empty(&table->workload) && !fingerprint_check_before_page(publisher->tables, table, error))
        return false;
    while (!workload_is_empty(&table->workload) && !workload_is_blocked(table)) {
        if (!workload_step(publisher, table, false, error))
            return false;
        if (clock_ms() >= until)
            break;
    }
    return true;
}

/* The table has caught up once it has finished a cycle of its own that ends where the last shared cycle did. */
bool lagging_catch_up(struct capture *capture, struct publisher *publisher, struct table *table, int64_t until,
                      struct error *error)
{
    struct lag *lag = &table->lag;

    do {
        if (!publish_own_page(capture, publisher, table, until, error))
            return false;
        if (!workload_is_empty(&table->workload) || lag->has_more)
            return publisher_deliver(publisher, MARKS_BACKLOG, error);
        moment_set(&lag->reached, lag->heading_for);
    } while (lag->shared_pages != publisher->shared_pages);
    end_lag(capture, table);
    publisher->tables->has_news = true;
    return true;
}
