#include "outbox/relay/workload.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/pg/array.h"
#include "common/pg/bisect.h"
#include "outbox/publish/reader.h"
#include "outbox/refill/follow.h"

/* As `next_key`, this ends the work on a group of changes. */
#define ALL_KEYS SIZE_MAX

void workload_add(struct table *table, struct changed_keys *changed)
{
    table->workload.capture_id = table_of_capture_id(changed->capture_id);
    list_add(table->workload.groups, *changed);
    changed->keys = (struct buffer){0};
}

bool workload_is_empty(const struct workload *workload)
{
    return workload->groups.count == 0;
}

static bool has_touched_rows(const struct workload *workload)
{
    return workload->next_touched < pg_array_count(buffer_bytes(&workload->touched));
}

/* Changes to watched tables wait while a refill of keys is under way. Each of them could add the keys of the whole
 * table to the source's disk, where the change itself is one small row. */
bool workload_is_blocked(const struct table *table)
{
    const struct workload *workload = &table->workload;

    return table->is_paused ||
           (!workload_is_empty(workload) && !has_touched_rows(workload) && table->refills.next[REFILL_KEYS].number &&
            workload->groups.items[workload->next_group].capture_id > workload->capture_id && !table->layout.problem);
}

/* Gives the keys of the rows that a watched table's keys touch. That value is null if they would not fit in a batch. */
static PGresult *find_touched(struct pg *pg, const char *watch_sql, struct bytes keys, struct error *error)
{
    AUTO_FREE char *sql =
        text_format("select case when pg_catalog.cardinality(keys) <= %d then keys end "
                    "from (select array(select key from (%s) touched limit %d) offset 0) found (keys)",
                    BATCH_RECORDS, watch_sql, BATCH_RECORDS + 1);

    return query_keys(pg, keys, &(struct pg_statement){.sql = sql, .binary_result = true}, error);
}

static bool refill_touched(struct publisher *publisher, struct table *table, const char *watch_sql, struct bytes keys,
                           struct error *error)
{
    struct pg_statement *statement = PG_STATEMENT("select outdex.request_touched_rows($2, $3, $4, $1)",
                                                  PG_INTEGER(table->id), PG_INTEGER(table->capture_id), watch_sql);

    statement->deadline_seconds = PG_BULK_SECONDS;
    AUTO_RESULT PGresult *result = query_keys(publisher->pg, keys, statement, error);
    AUTO_JSON json_t *state = result ? json_loads(pg_value(result).data, 0, NULL) : NULL;
    if (state)
        refill_queue_take(&table->refills, state);
    return result != NULL;
}

/* A watch query requests a refill for the changes that it cannot trace. The next marks must wait for that refill. */
static bool take_requested_refills(struct tables *tables, struct table *table, struct error *error)
{
    AUTO_JSON json_t *state = pg_json(tables->pg, error, "select outdex.refill_state($1)", PG_INTEGER(table->id));

    if (!state)
        return false;
    refill_queue_take(&table->refills, state);
    table_wake(tables, table);
    return true;
}

/* If the query works when it is given no changes, one of these changes is at fault. Nothing else can tell which rows
 * that change touched, so all rows are published again. That also makes up for a query that the server finds invalid,
 * unless it only lacks a privilege. */
static bool answer_failed_watch(struct publisher *publisher, struct table *table, const char *watch_sql,
                                struct error *error)
{
    AUTO_BUFFER struct buffer none = {0};

    pg_array_start(&none, PG_ELEMENT_TEXT);
    AUTO_RESULT PGresult *control =
        error_may_be_rows_fault(error) ? find_touched(publisher->pg, watch_sql, buffer_bytes(&none), error) : NULL;
    if (!control && (!error_is(error, "42") || error_is(error, "42501")))
        return table_pause(publisher->tables, table, error);
    AUTO_FREE char *cause = text_format("a watch query failed with SQLSTATE %s", error->sqlstate);
    table->workload.next_key = ALL_KEYS;
    return table_request_full_refill(publisher->tables, table, cause, error);
}

/* Turns some of a watched table's keys into the keys of the rows that they touch. If those are few, they stay in memory
 * for the next steps. If they are many, a refill publishes them. */
static bool expand_watched(struct publisher *publisher, struct table *table, const char *watch_sql, struct bytes keys,
                           struct error *error)
{
    struct workload *workload = &table->workload;
    AUTO_BUFFER struct buffer slice = {0};
    int64_t began = clock_ms();

    pg_array_slice(&slice, keys, workload->next_key, table->watch_size.rows);
    struct bytes some = buffer_bytes(&slice);
    AUTO_RESULT PGresult *touched = find_touched(publisher->pg, watch_sql, some, error);
    struct bytes found = pg_value(touched);
    bool are_many = touched && !found.data;

    if (touched && table->layout.has_refilling_watches && !take_requested_refills(publisher->tables, table, error))
        return false;
    /* Finding them all may take longer than Kafka gives a transaction. */
    if (are_many && !publisher_deliver(publisher, MARKS_FOR_ALL, error))
        return false;
    if (!touched || (are_many && !refill_touched(publisher, table, watch_sql, some, error)))
        return answer_failed_watch(publisher, table, watch_sql, error);
    if (found.data) {
        buffer_truncate(&workload->touched, 0);
        buffer_append(&workload->touched, found.data, found.length);
        workload->next_touched = 0;
    }
    workload->next_key += pg_array_count(some);
    read_size_adapt(&table->watch_size, pg_array_count(some), clock_ms() - began);
    return true;
}

/* The keys of a note are the oids of truncated partitions. A note that only asks for a mark has the key 0. */
static bool take_notes(struct publisher *publisher, struct table *table, struct bytes keys, struct error *error)
{
    struct tables *tables = publisher->tables;
    AUTO_RESULT PGresult *cause = query_keys(
        tables->pg, keys,
        PG_STATEMENT("select outdex.follow_truncations($2, $1::text[]::oid[])", PG_INTEGER(table->id)), error);

    if (!cause)
        return table_pause(tables, table, error);
    if (pg_value(cause).data)
        table_log_full_refill(table, pg_value(cause).data);
    table->workload.next_key = ALL_KEYS;
    table_wake(tables, table);
    tables->has_news = true;
    return true;
}

static bool publish_changed(struct publisher *publisher, struct table *table, struct bytes keys, size_t *done,
                            bool is_last, struct error *error)
{
    int64_t oldest = table->workload.groups.items[table->workload.next_group].oldest_change;
    bool is_last_group = table->workload.next_group + 1 == table->workload.groups.count;

    if (!publish_slice(publisher, table, keys, done, is_last && is_last_group, error))
        return false;
    if (!table->batch.oldest_change || oldest < table->batch.oldest_change)
        table->batch.oldest_change = oldest;
    return true;
}

static bool work_on_group(struct publisher *publisher, struct table *table, const struct changed_keys *group,
                          bool is_last, struct error *error)
{
    struct bytes keys = buffer_bytes(&group->keys);
    size_t watch = (size_t)(group->capture_id - table->capture_id - 1);

    if (group->has_lost_keys) /* This gives the table new capture ids, so the next step drops the workload. */
        return follow_table(publisher->tables, table, true, error);
    if (group->capture_id < 0)
        return take_notes(publisher, table, keys, error);
    if (group->capture_id == table->capture_id)
        return publish_changed(publisher, table, keys, &table->workload.next_key, is_last, error);
    if (table->definition.has_tenants) { /* Each tenant has its own query. */
        AUTO_FREE char *sql = text_format(
            "select distinct key from outdex.tenant_touched(%" PRId64 ", %zu, $1::text[]) key", table->id, watch + 1);

        return expand_watched(publisher, table, sql, keys, error);
    }
    if (watch < table->layout.watch_sql.count && *table->layout.watch_sql.items[watch])
        return expand_watched(publisher, table, table->layout.watch_sql.items[watch], keys, error);
    table->workload.next_key = ALL_KEYS;
    return true;
}

bool workload_step(struct publisher *publisher, struct table *table, bool is_last, struct error *error)
{
    struct workload *workload = &table->workload;
    const struct changed_keys *group = &workload->groups.items[workload->next_group];

    if (workload->capture_id != table->capture_id || table->layout.problem) { /* A full refill replaces these. */
        workload_finish(workload);
        return true;
    }
    bool succeeded = has_touched_rows(workload) ? publish_changed(publisher, table, buffer_bytes(&workload->touched),
                                                                  &workload->next_touched, is_last, error)
                                                : work_on_group(publisher, table, group, is_last, error);

    if (has_touched_rows(workload) || group->has_lost_keys ||
        workload->next_key < pg_array_count(buffer_bytes(&group->keys)))
        return succeeded;
    workload->next_key = 0;
    if (++workload->next_group == workload->groups.count)
        workload_finish(workload);
    return succeeded;
}
