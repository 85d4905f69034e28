#include "cli/verify/source_rows.h"

#include "common/clock.h"
#include "common/explanation.h"
#include "common/kafka/message.h"
#include "common/pg/array.h"
#include "common/task.h"
#include "outbox/publish/reader.h"

enum {
    /* A page is tried again while a migration has the table locked, or a tenant has yet to be followed. */
    RETRY_PAUSE_MS = 250,
    GIVE_UP_MS = 30000,
};

struct walk {
    struct tables tables;
    struct publisher publisher; /* it has no sink, so its batch is ours to empty */
    struct table *table;
    char *cursor;
    bool has_ended;
};

static void walk_finish(struct walk *walk)
{
    publisher_finish(&walk->publisher);
    tables_finish(&walk->tables);
    free(walk->cursor);
}

static bool spool_batch(const struct spool *spool, const struct walk *walk, int64_t *rows, struct error *error)
{
    const struct batch *batch = &walk->publisher.batch;

    each (item, *batch) {
        struct key_sighting sighting = {SOURCE_HAS_ROW, .key = batch_key(batch, item)};
        struct record record;

        if (item->kind == RECORD_DELETE)
            continue;
        wire_decode_parts(item->kind, 1, sighting.key, batch_value(batch, item), NULL, &record);
        sighting.digest = row_digest(&record);
        sighting.partition = kafka_partition_of(sighting.key, walk->table->definition.partitions);
        record_finish(&record);
        if (!spool_add(spool, sighting, error))
            return false;
        ++*rows;
    }
    return true;
}

/* Reads some of the rows after the cursor into the batch, and moves the cursor on. */
static bool read_page(struct walk *walk, struct error *error)
{
    struct table *table = walk->table;
    size_t most = table->read_size.rows, done = 0;
    int64_t deferred_keys = table->deferred_keys;
    struct pg_statement *statement = PG_STATEMENT(
        walk->cursor ? table->layout.next_page_sql : table->layout.first_page_sql, walk->cursor, PG_INTEGER(most));

    batch_truncate(&walk->publisher.batch, 0);
    if (table->layout.problem)
        return explanation_fail(table->layout.problem, ERROR_ANSWER_IS_NO, error);
    statement->binary_result = true;
    statement->deadline_seconds = PG_BATCH_SECONDS;
    AUTO_RESULT PGresult *page = pg_execute(walk->tables.pg, statement, error);
    struct bytes keys = pg_value(page), last = {0};
    if (!page || (pg_array_count(keys) && !read_slice(&walk->publisher, table, keys, &done, error)))
        return false;
    if (table->deferred_keys != deferred_keys)
        return error_set(error, ERROR_ANSWER_IS_NO, "a tenant is being changed");

    for (size_t i = 0, at = 0; i < done; i++)
        last = pg_array_next(keys, &at);
    if (done) {
        free(walk->cursor);
        walk->cursor = text_format("%.*s", (int)last.length, last.data);
    }
    walk->has_ended = done == pg_array_count(keys) && done < most;
    return true;
}

static bool read_page_patiently(struct walk *walk, struct error *error)
{
    int64_t give_up = clock_ms() + GIVE_UP_MS;

    while (!read_page(walk, error))
        if (pg_is_lost(walk->tables.pg) || clock_ms() > give_up || !task_sleep(RETRY_PAUSE_MS) ||
            !tables_load(&walk->tables, error))
            return false;
    return true;
}

bool spool_source_rows(const struct spool *spool, struct pg *pg, const char *source, const char *table_name,
                       size_t most_bytes, int64_t *rows, json_t *left_out, struct error *error)
{
    __attribute__((cleanup(walk_finish))) struct walk walk = {{pg, .subject = source},
                                                              .publisher = {source, pg, .tables = &walk.tables}};

    if (!tables_load(&walk.tables, error))
        return false;
    each (table, walk.tables)
        if (text_equal(walk.tables.streams[table->stream].table, table_name))
            walk.table = table;
    if (!walk.table)
        return error_set(error, ERROR_ANSWER_IS_NO, "table %s is not captured", table_name);
    walk.tables.streams[walk.table->stream].most_bytes = most_bytes;
    while (!walk.has_ended)
        if (!read_page_patiently(&walk, error) || !spool_batch(spool, &walk, rows, error))
            return false;
    each_member (tenant, columns, walk.table->left_out)
        if (list_has(columns, "_schema"))
            json_array_append_new(left_out, json_string(tenant));
    return true;
}
