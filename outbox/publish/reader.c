#include "outbox/publish/reader.h"

#include "common/clock.h"
#include "common/pg/array.h"
#include "common/pg/bisect.h"
#include "common/pg/constants.h"
#include "outbox/publish/key_range.h"
#include "outbox/publish/partial_row.h"
#include "outbox/publish/render.h"
#include "outbox/timing.h"

enum {
    OTHER_ROWS_SCANNED = 4 * BATCH_RECORDS,
    MOST_PARAMETERS = 5,
};

/* The columns of a layout's rows_sql. Only a table with tenants has the third. Its first is null for a row whose tenant
 * has been deferred. */
enum {
    KEY_TEXTS,
    VALUE_TEXTS,
    LACKING_NAMES,
};

/* A row that could not be read whole. It is read again column by column, once the slice has ended. */
struct bad_row {
    struct buffer key;
    char *sqlstate, *message;
};

/* The bad rows of a slice. The other members are looked up for the first bad row, and serve for the rest. */
struct search {
    LIST_OF(struct bad_row) bad_rows;
    struct buffer good_key; /* an array with the key of one row that can be read */
    PGresult *message_keys; /* of all the reading's rows */
};

/* The reading of one slice of keys. */
struct reading {
    struct publisher *publisher;
    struct table *table;
    struct bytes keys;
    size_t taken;
    bool has_delivery_failed;
    struct search *search;
    struct key_range range;
    bool is_last;          /* a delivery is likely to follow, so the read may take that delivery's versions */
    int64_t first_version; /* if the read has taken versions */
};

static void keep_bad_rows(struct search *search, size_t count)
{
    while (search->bad_rows.count > count) {
        struct bad_row *row = &search->bad_rows.items[--search->bad_rows.count];

        buffer_finish(&row->key);
        free(row->sqlstate);
        free(row->message);
    }
}

static void search_finish(struct search *search)
{
    keep_bad_rows(search, 0);
    free(search->bad_rows.items);
    buffer_finish(&search->good_key);
    PQclear(search->message_keys);
}

static struct bytes message_key(const struct reading *reading, struct bytes key_texts)
{
    struct publisher *publisher = reading->publisher;

    render_key(&publisher->key, reading->table->layout.key_names, key_texts, publisher->source);
    return buffer_bytes(&publisher->key);
}

static void note_bad_row(struct reading *reading, struct bytes key, const char *sqlstate, const char *message)
{
    struct bad_row *row = list_add(reading->search->bad_rows,
                                   (struct bad_row){.sqlstate = text_copy(sqlstate), .message = text_copy(message)});

    buffer_append(&row->key, key.data, key.length);
}

static void add_record(struct reading *reading, struct bytes key_texts, struct bytes texts, struct bytes lacking)
{
    struct batch *batch = &reading->publisher->batch;
    struct buffer *value = &reading->publisher->value;
    struct names names = reading->table->layout.value_names;
    size_t most = reading->publisher->tables->streams[reading->table->stream].most_bytes;

    if (batch->bytes.length >= BATCH_BYTES) /* The rest will be read again for the next batch. */
        return;
    reading->taken++;
    reading->table->deferred_keys += !key_texts.data;
    if (!key_texts.data)
        return;
    struct bytes key = message_key(reading, key_texts);
    if (!texts.data) {
        batch_add(batch, reading->table->stream, RECORD_DELETE, key, texts);
        return;
    }
    render_value(value, names, texts, lacking);
    if (pg_array_count(texts) > names.count || key.length + value->length > most) {
        AUTO_FREE char *message = text_format(RECORD_TOO_LARGE " %zu bytes", most);

        note_bad_row(reading, key, SQLSTATE_TOO_LARGE, message);
    } else {
        batch_add(batch, reading->table->stream, RECORD_ROW, key, buffer_bytes(value));
    }
    if (value->capacity > BATCH_BYTES)
        buffer_finish(value);
}

static void take_row(void *reading, const PGresult *row)
{
    bool has_tenants = ((struct reading *)reading)->table->definition.has_tenants;

    add_record(reading, pg_bytes(row, 0, KEY_TEXTS), pg_bytes(row, 0, VALUE_TEXTS),
               has_tenants ? pg_bytes(row, 0, LACKING_NAMES) : (struct bytes){0});
}

static void take_row_and_version(void *context, const PGresult *row)
{
    struct reading *reading = context;

    reading->first_version = pg_integer(row, 0, PQnfields(row) - 1);
    take_row(reading, row);
}

static void delete_keys_before(struct reading *reading, struct bytes row_key)
{
    AUTO_BUFFER struct buffer key_texts = {0};

    for (struct bytes gone; key_range_next_gone(&reading->range, row_key, &gone);) {
        pg_array_start(&key_texts, PG_ELEMENT_TEXT);
        pg_array_add(&key_texts, gone);
        add_record(reading, buffer_bytes(&key_texts), (struct bytes){0}, (struct bytes){0});
    }
}

static void take_row_of_range(void *context, const PGresult *row)
{
    struct reading *reading = context;
    struct bytes key = pg_array_next(pg_bytes(row, 0, KEY_TEXTS), &(size_t){0});

    delete_keys_before(reading, key);
    if (key_range_take(&reading->range, key))
        take_row(reading, row);
}

PGresult *query_keys(struct pg *pg, struct bytes keys, const struct pg_statement *statement, struct error *error)
{
    const char *values[MOST_PARAMETERS] = {keys.data};
    const int lengths[MOST_PARAMETERS] = {(int)keys.length}, formats[MOST_PARAMETERS] = {1};
    struct pg_statement whole = *statement;

    for (int i = 0; i < statement->count; i++)
        values[i + 1] = statement->values[i];
    whole.count++;
    whole.values = values;
    whole.lengths = lengths;
    whole.formats = formats;
    if (!whole.deadline_seconds)
        whole.deadline_seconds = PG_BATCH_SECONDS;
    return pg_execute(pg, &whole, error);
}

/* Runs a statement whose `on_row` adds records to the batch. If it fails, they are taken out again. Unless the
 * statement reads a range, the keys become its first parameter. */
static bool run_read(struct reading *reading, struct pg_statement *statement, bool is_range, struct error *error)
{
    size_t before = reading->publisher->batch.count, bad_before = reading->search->bad_rows.count;
    struct pg *pg = reading->publisher->pg;

    statement->binary_result = true;
    statement->context = reading;
    AUTO_RESULT PGresult *result =
        is_range ? pg_execute(pg, statement, error) : query_keys(pg, reading->keys, statement, error);
    if (!result) {
        batch_truncate(&reading->publisher->batch, before);
        keep_bad_rows(reading->search, bad_before);
        reading->taken = 0;
    }
    return result != NULL;
}

static bool read_keys(struct reading *reading, struct bytes keys, int deadline_seconds, struct error *error)
{
    struct reading some = {reading->publisher, reading->table, keys, .search = reading->search};
    const struct table_layout *layout = &reading->table->layout;
    bool is_range = layout->range_sql && key_range_find(keys, &some.range);
    struct pg_statement *statement = is_range ? PG_STATEMENT(layout->range_sql, PG_INTEGER(some.range.first),
                                                             PG_INTEGER(WIRE_MOST_BYTES), PG_INTEGER(some.range.last))
                                              : PG_STATEMENT(layout->rows_sql, PG_INTEGER(WIRE_MOST_BYTES));

    statement->on_row = is_range ? take_row_of_range : take_row;
    statement->deadline_seconds = deadline_seconds;
    bool succeeded = run_read(&some, statement, is_range, error);
    if (succeeded && is_range)
        delete_keys_before(&some, (struct bytes){0});
    reading->taken = some.taken;
    return succeeded;
}

/* Reads the keys and takes the batch's versions in one statement, which saves a small cycle a round trip and a
 * transaction. The statement's snapshot is older than the versions, and its commit is the synchronous one that
 * outdex.reserve_versions() needs. If this fails, the two are done apart, so that the error is put down to the right
 * one. */
static bool read_keys_and_take_versions(struct reading *reading, struct bytes keys)
{
    struct publisher *publisher = reading->publisher;
    struct reading some = {publisher, reading->table, keys, .search = reading->search};
    /* Each message needs a version: those in the batch, a record for each key, and at most a mark for each table. */
    size_t wanted = publisher->batch.count + pg_array_count(keys) + publisher->tables->count;
    AUTO_FREE char *sql = text_format("select *, (select outdex.reserve_versions($3, $4, $5)::text) from (%s\n) r",
                                      reading->table->layout.rows_sql);
    struct pg_statement *statement = PG_STATEMENT(sql, PG_INTEGER(WIRE_MOST_BYTES), PG_INTEGER(publisher->epoch),
                                                  PG_INTEGER(wanted), PG_INTEGER(publisher_version_floor(publisher)));
    struct error ignored;

    statement->on_row = take_row_and_version;
    statement->deadline_seconds = READ_SECONDS;
    /* The first version comes as a column of each row. So if there is no version, no record was added either. */
    if (!run_read(&some, statement, false, &ignored) || !some.first_version)
        return false;
    publisher_note_versions(publisher, some.first_version, wanted);
    if (reading->search->bad_rows.count == 0) /* Those are read again. */
        publisher->early = (struct early_versions){some.first_version, wanted};
    reading->taken = some.taken;
    return true;
}

/* Kafka ends a transaction that stays open for long, so the batch is committed before a read that may take a while. */
static bool read_keys_patiently(struct reading *reading, struct bytes keys, int deadline_seconds, struct error *error)
{
    if (deadline_seconds > OPEN_READ_SECONDS && !publisher_deliver(reading->publisher, MARKS_FOR_ALL, error)) {
        reading->has_delivery_failed = true;
        *error->sqlstate = '\0'; /* No row is to blame. */
        return false;
    }
    return read_keys(reading, keys, deadline_seconds, error);
}

/* One attempt of the bisection. If several rows time out, none is taken: the slice ends here, and the next one is
 * small. A single row that times out gets a second, long try. */
static bool read_rows(void *context, size_t first, size_t *count, struct error *error)
{
    struct reading *reading = context;
    AUTO_BUFFER struct buffer keys = {0};
    size_t bad_before = reading->search->bad_rows.count;
    int deadline_seconds = *count > 1 ? read_size_deadline_seconds(&reading->table->read_size) : OPEN_READ_SECONDS;

    pg_array_slice(&keys, reading->keys, first, *count);
    bool is_last_read = reading->is_last && *count == pg_array_count(reading->keys) &&
                        read_size_deadline_seconds(&reading->table->read_size) <= READ_SECONDS;

    reading->taken = 0;
    reading->is_last = false;
    reading->publisher->early.count = 0;
    bool succeeded = (is_last_read && read_keys_and_take_versions(reading, buffer_bytes(&keys))) ||
                     read_keys_patiently(reading, buffer_bytes(&keys), deadline_seconds, error);
    if (!succeeded && error->timed_out && !reading->has_delivery_failed)
        succeeded = *count > 1 || read_keys_patiently(reading, buffer_bytes(&keys), PG_BATCH_SECONDS, error);
    reading->table->batch.records += (int64_t)(reading->taken - (reading->search->bad_rows.count - bad_before));
    *count = reading->taken;
    return succeeded;
}

/* The record that this reads is taken out of the batch again. */
static bool can_read_key(struct reading *reading, struct bytes key)
{
    size_t before = reading->publisher->batch.count, bad_before = reading->search->bad_rows.count;
    struct error ignored;
    bool succeeded = read_keys(reading, key, OPEN_READ_SECONDS, &ignored);

    batch_truncate(&reading->publisher->batch, before);
    keep_bad_rows(reading->search, bad_before);
    return succeeded;
}

/* A row is to blame for a failure only if some other row of the table can be read. Bad rows tend to be neighbours, so
 * the rows that this tries lie far apart. */
static bool other_rows_pass(void *context, size_t row)
{
    struct reading *reading = context;
    struct pg_statement *scan =
        PG_STATEMENT(reading->table->layout.first_page_sql, NULL, PG_INTEGER(OTHER_ROWS_SCANNED));
    struct buffer *good_key = &reading->search->good_key;
    AUTO_BUFFER struct buffer suspect = {0};
    struct error ignored;

    if (good_key->length && can_read_key(reading, buffer_bytes(good_key)))
        return true;
    scan->binary_result = true;
    AUTO_RESULT PGresult *page = pg_execute(reading->publisher->pg, scan, &ignored);
    bool has_any_failed = !page;
    pg_array_slice(&suspect, reading->keys, row, 1);
    for (size_t left = pg_array_count(pg_value(page)); left; left /= 2) {
        pg_array_slice(good_key, pg_value(page), left - 1, 1);
        if (bytes_equal(buffer_bytes(good_key), buffer_bytes(&suspect)))
            continue;
        if (can_read_key(reading, buffer_bytes(good_key)))
            return true;
        has_any_failed = true;
    }
    buffer_finish(good_key);
    return !has_any_failed;
}

static bool reject_row(void *context, size_t row, struct error *error)
{
    struct reading *reading = context;
    struct error cause = *error;
    PGresult **message_keys = &reading->search->message_keys;

    if (!*message_keys)
        *message_keys =
            query_keys(reading->publisher->pg, reading->keys,
                       &(struct pg_statement){reading->table->layout.keys_sql, .binary_result = true}, error);
    if (!*message_keys)
        return false;
    note_bad_row(reading, message_key(reading, pg_bytes(*message_keys, (int)row, KEY_TEXTS)), cause.sqlstate,
                 cause.message);
    return true;
}

static bool publish_bad_rows(struct reading *reading, struct error *error)
{
    bool has_outage = false;

    each (row, reading->search->bad_rows) {
        reading->has_delivery_failed =
            !publish_partial_row(reading->publisher, reading->table, buffer_bytes(&row->key),
                                 &(struct row_failure){row->sqlstate, row->message}, &has_outage, error);
        if (reading->has_delivery_failed || has_outage)
            return false;
    }
    return true;
}

static bool take_slice(struct reading *reading, size_t *done, struct error *error)
{
    struct table *table = reading->table;
    struct bisection bisection = {read_rows, reject_row, reading, .others_pass = other_rows_pass};
    size_t wanted = (size_t)least((int64_t)(pg_array_count(reading->keys) - *done), (int64_t)table->read_size.rows);
    size_t taken = wanted;
    int64_t began_us = publisher_reading_clock_us(reading->publisher);

    if (!bisect(&bisection, *done, &taken, error) || !publish_bad_rows(reading, error))
        return false;
    if (taken < wanted) /* The read timed out, or filled the batch. */
        table->read_size.rows = taken + 1;
    else
        read_size_adapt(&table->read_size, wanted, (publisher_reading_clock_us(reading->publisher) - began_us) / 1000);
    *done += taken;
    return true;
}

bool read_slice(struct publisher *publisher, struct table *table, struct bytes keys, size_t *done, struct error *error)
{
    __attribute__((cleanup(search_finish))) struct search search = {0};

    return take_slice(&(struct reading){publisher, table, keys, .search = &search}, done, error);
}

bool publish_slice(struct publisher *publisher, struct table *table, struct bytes keys, size_t *done, bool is_last,
                   struct error *error)
{
    __attribute__((cleanup(search_finish))) struct search search = {0};
    struct reading reading = {publisher, table, keys, .search = &search, .is_last = is_last};

    if ((publisher_is_due(publisher) || table->batch.needs_first_mark) &&
        !publisher_deliver(publisher, MARKS_BACKLOG, error))
        return false;
    return take_slice(&reading, done, error) ||
           (!reading.has_delivery_failed && table_pause(publisher->tables, table, error));
}
