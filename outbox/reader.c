#include "common/clock.h"
#include "common/json.h"
#include "common/pg/array.h"
#include "outbox/term.h"

enum {
    FIRST_WATCH_SLICE = 16,
    QUICK_READ_MS = 100,
    SLOW_READ_MS = 1000, /* a read holds up migrations for as long as it lasts */
};

struct reading {
    struct term *term;
    struct table *table;
    struct bytes keys;
    size_t taken;
};

/* Whether the error lies in a row's values, or in what a `derive` made of them. */
static bool is_rows_fault(const struct error *error)
{
    static const char *const classes[] = {"21", "22", "23", "2F", "38", "39", "54", "P0"};

    for (size_t i = 0; i < COUNT_OF(classes); i++)
        if (error_is(error, classes[i]))
            return true;
    return pg_may_be_bad_input(error);
}

static void add_error(struct reading *reading, struct bytes key, const char *sqlstate, const char *message)
{
    AUTO_FREE char *value = wire_error_value(sqlstate, message);

    batch_add(&reading->term->batch, reading->table->stream, RECORD_ERROR, key, bytes_of(value));
}

static void take_row(void *context, const PGresult *row)
{
    struct reading *reading = context;
    struct batch *batch = &reading->term->batch;
    struct bytes key = pg_bytes(row, 0, 0), value = pg_bytes(row, 0, 1);
    size_t most = reading->term->streams[reading->table->stream].most_bytes;

    if (batch->bytes.length >= BATCH_BYTES) /* the rest will be read again */
        return;
    reading->taken++;
    if (value.data && (value.length == 0 || key.length + value.length > most)) {
        AUTO_FREE char *message = text_format("the record is too large: the limit is %zu bytes", most);

        add_error(reading, key, "54000", message);
    } else {
        batch_add(batch, reading->table->stream, value.data ? RECORD_ROW : RECORD_DELETE, key, value);
    }
}

/* Runs a query whose first parameter is the binary array of keys. */
static PGresult *query_keys(struct reading *reading, struct pg_statement *statement, struct error *error)
{
    const char *values[4] = {reading->keys.data};
    const int lengths[4] = {(int)reading->keys.length}, formats[4] = {1};
    struct pg_statement whole = *statement;

    for (int i = 0; i < statement->count; i++)
        values[i + 1] = statement->values[i];
    whole.count++;
    whole.values = values;
    whole.lengths = lengths;
    whole.formats = formats;
    if (!whole.deadline_seconds)
        whole.deadline_seconds = PG_BATCH_SECONDS;
    return pg_execute(reading->term->pg, &whole, error);
}

static bool read_slice(struct reading *reading, size_t first, size_t count, struct error *error)
{
    struct batch *batch = &reading->term->batch;
    size_t before = batch->count;
    struct pg_statement *statement = PG_STATEMENT(member_text(reading->table->layout, "read"), PG_INTEGER(first + 1),
                                                  PG_INTEGER(first + count), PG_INTEGER(WIRE_MOST_BYTES));

    statement->on_row = take_row;
    statement->context = reading;
    reading->taken = 0;
    AUTO_RESULT PGresult *result = query_keys(reading, statement, error);
    if (!result) {
        batch_truncate(batch, before);
        reading->taken = 0;
    }
    return result != NULL;
}

static bool park_row(struct reading *reading, size_t place, struct error *error)
{
    struct error cause = *error;

    if (!read_slice(reading, place, 0, error)) /* so it was not the row */
        return false;
    AUTO_RESULT PGresult *key = query_keys(
        reading,
        PG_STATEMENT(member_text(reading->table->layout, "name"), PG_INTEGER(place + 1), PG_INTEGER(place + 1)), error);

    if (!key)
        return false;
    add_error(reading, pg_bytes(key, 0, 0), cause.sqlstate, cause.message);
    reading->taken = 1;
    return true;
}

/* Slices grow while they are quick, and shrink when they are slow. */
static void resize_slice(size_t *slice, size_t count, int64_t began)
{
    if (clock_ms() - began > SLOW_READ_MS)
        *slice = (count + 1) / 2;
    else if (count == *slice && count < BATCH_RECORDS && clock_ms() - began < QUICK_READ_MS)
        *slice *= 2;
}

/* After a row's fault the slice halves, until that row is alone. */
static bool read_some(struct reading *reading, size_t first, size_t left, struct error *error)
{
    struct table *table = reading->table;
    size_t count = left < table->slice ? left : table->slice;
    int64_t began = clock_ms();

    if (!read_slice(reading, first, count, error)) {
        if (!is_rows_fault(error))
            return false;
        table->slice = (count + 1) / 2;
        return count > 1 || park_row(reading, first, error);
    }
    if (reading->taken < count)
        table->slice = reading->taken + 1;
    else
        resize_slice(&table->slice, count, began);
    return true;
}

bool publish_rows(struct term *term, struct table *table, struct bytes keys, struct error *error)
{
    struct reading reading = {term, table, keys, 0};
    size_t total = pg_array_count(keys);

    for (size_t done = 0; done < total; done += reading.taken) {
        bool is_full = term->batch.count >= BATCH_RECORDS || term->batch.bytes.length >= BATCH_BYTES;

        if (is_full && !deliver(term, MARKS_AS_NEEDED, error))
            return false;
        if (!read_some(&reading, done, total - done, error))
            return table_set_aside(term, table, error);
        table->records += (int64_t)reading.taken;
    }
    return true;
}

/* Too many rows to hold go back to the outbox, where later cycles page through them and a crash loses none. */
static PGresult *spill(struct reading *reading, const char *query, struct error *error)
{
    AUTO_FREE char *sql = text_format("insert into outdex.outbox (hook, key) select $2, key from (%s) touched", query);
    struct pg_statement *statement = PG_STATEMENT(sql, PG_INTEGER(reading->table->hook));

    statement->deadline_seconds = PG_BULK_SECONDS;
    reading->table->has_spilled = true;
    return query_keys(reading, statement, error);
}

/* Gives the keys that the reading's changes touch, or none if they had to be spilled. */
static PGresult *expand(struct reading *reading, const char *query, struct error *error)
{
    AUTO_FREE char *sql = text_format("select array(select key from (%s) touched limit %d)", query, BATCH_RECORDS + 1);
    PGresult *touched = query_keys(reading, &(struct pg_statement){.sql = sql, .binary_result = true}, error);

    if (!touched || pg_array_count(pg_bytes(touched, 0, 0)) <= BATCH_RECORDS)
        return touched;
    PQclear(touched);
    return spill(reading, query, error);
}

static bool answer_failed_watch(struct term *term, struct table *table, struct error *error)
{
    if (!is_rows_fault(error))
        return table_set_aside(term, table, error);
    log_warning(table->subject, "a watch query failed with SQLSTATE %s; resyncing instead", error->sqlstate);
    return pg_run(term->pg, error, "select outdex.resync_from_scratch($1, false)", PG_INTEGER(table->id)) &&
           tables_load(term, error);
}

bool publish_watched(struct term *term, struct table *table, size_t watch, struct bytes keys, struct error *error)
{
    const char *query = json_string_value(json_array_get(json_object_get(table->layout, "watches"), watch));
    AUTO_BUFFER struct buffer some = {0};
    size_t slice = FIRST_WATCH_SLICE;

    for (size_t done = 0; query && done < pg_array_count(keys) && !table->is_aside;) {
        int64_t began = clock_ms();

        pg_array_slice(&some, keys, done, slice);
        AUTO_RESULT PGresult *touched = expand(&(struct reading){term, table, buffer_bytes(&some), 0}, query, error);
        if (!touched)
            return answer_failed_watch(term, table, error);
        done += slice;
        resize_slice(&slice, slice, began);
        if (PQntuples(touched) && !publish_rows(term, table, pg_bytes(touched, 0, 0), error))
            return false;
    }
    return true;
}
