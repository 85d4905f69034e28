#include "common/pg/rows.h"

#include "common/clock.h"
#include "common/task.h"

enum {
    GIVE_UP_MS = 15000,
    PAUSE_MS = 50,
    CELL_OVERHEAD_BYTES = 80,
};

struct reading {
    json_t *rows;
    size_t bytes, most_bytes;
    bool is_cut;
};

static void keep_row(void *context, const PGresult *result)
{
    struct reading *reading = context;

    reading->is_cut = reading->bytes > reading->most_bytes;
    if (reading->is_cut)
        return;

    json_t *row = json_array();
    for (int column = 0; column < PQnfields(result); column++) {
        struct bytes cell = pg_bytes(result, 0, column);

        json_array_append_new(row, cell.data ? json_stringn_nocheck(cell.data, cell.length) : json_null());
        reading->bytes += cell.length + CELL_OVERHEAD_BYTES;
    }
    json_array_append_new(reading->rows, row);
}

json_t *rows_read_some(struct pg *pg, const struct pg_statement *statement, size_t most_bytes, bool *is_cut,
                       struct error *error)
{
    int64_t give_up = clock_ms() + GIVE_UP_MS;
    struct pg_statement streamed = *statement;

    streamed.on_row = keep_row;
    streamed.deadline_seconds = PG_BATCH_SECONDS;
    do {
        struct reading reading = {.rows = json_array(), .most_bytes = most_bytes};

        streamed.context = &reading;
        if (pg_execute_only(pg, &streamed, error)) {
            *is_cut = reading.is_cut;
            return reading.rows;
        }
        json_decref(reading.rows);
    } while (pg_is_lock_conflict(error) && clock_ms() < give_up && task_sleep(PAUSE_MS));
    if (pg_is_lock_conflict(error))
        error_record_remedy(error, "Another session keeps the table locked: try again when it is done");
    return NULL;
}

json_t *rows_read_all(struct pg *pg, const struct pg_statement *statement, struct error *error)
{
    bool is_cut = false;

    return rows_read_some(pg, statement, SIZE_MAX, &is_cut, error);
}

json_t *rows_read_json(struct pg *pg, const struct pg_statement *statement, struct error *error)
{
    AUTO_JSON json_t *rows = rows_read_all(pg, statement, error);
    const char *text = cell_text(json_array_get(rows, 0), ONLY_COLUMN);
    json_error_t fault;

    if (!text)
        return rows ? json_null() : NULL;
    json_t *value = json_loads(text, JSON_DECODE_ANY, &fault);
    if (!value)
        error_record(error, ERROR_SERVER, "the server's answer is not the JSON expected: %s", fault.text);
    return value;
}
