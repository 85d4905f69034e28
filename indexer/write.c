/* Writes a copy's changes to its table, and parks those that it refuses. */
#include "common/json.h"
#include "common/pg/array.h"
#include "indexer/build.h"

/* The parameters of outdex.batch_statement(). The inputs follow. */
enum {
    SOURCES,
    VERSIONS,
    FLAGS,
    FIRST_INPUT
};

bool copy_is_data_error(const struct copy *copy, const struct error *error)
{
    bool runs_functions =
        json_array_size(json_object_get(copy->definition, "compute")) || member_text(copy->definition, "where");

    return error_is(error, "22") || error_is(error, "23") || error_is(error, "54000") || error_is(error, "54001") ||
           (runs_functions &&
            (error_is(error, "P0") || error_is(error, "2F") || error_is(error, "38") || pg_may_be_bad_input(error)));
}

static bool is_writable(const struct change *change)
{
    return change->high_water && change->arrival->record.kind != RECORD_ERROR;
}

static void add_change(const struct copy *copy, struct buffer *arrays, const struct change *change)
{
    const struct record *record = &change->arrival->record;

    pg_array_add(&arrays[SOURCES], bytes_of(record->source));
    pg_array_add_bigint(&arrays[VERSIONS], record->version);
    pg_array_add_bigint(&arrays[FLAGS], change->flags);
    for (size_t i = 0; i < copy->input_count; i++) {
        struct bytes text = {0};

        if (i < copy->identity_count || change->flags & CHANGE_EXISTS)
            text = record_field(record, copy->inputs[i].name, copy->inputs[i].place)->text;
        pg_array_add(&arrays[FIRST_INPUT + i], text);
    }
}

/* Gives how many of the changes were newer than what the table had. */
static bool run_statement(const struct copy *copy, struct pg *pg, const struct change *changes, size_t count,
                          int64_t *news, struct error *error)
{
    size_t width = FIRST_INPUT + copy->input_count;
    AUTO_FREE struct buffer *arrays = allocate(width, sizeof *arrays);
    AUTO_FREE const char **values = allocate(width, sizeof *values);
    AUTO_FREE int *lengths = allocate(width, sizeof *lengths);
    AUTO_FREE int *formats = allocate(width, sizeof *formats);

    for (size_t i = 0; i < width; i++)
        pg_array_start(&arrays[i], i == VERSIONS || i == FLAGS ? PG_ELEMENT_BIGINT : PG_ELEMENT_TEXT);
    for (size_t i = 0; i < count; i++)
        add_change(copy, arrays, &changes[i]);
    for (size_t i = 0; i < width; i++) {
        values[i] = arrays[i].data;
        lengths[i] = (int)arrays[i].length;
        formats[i] = 1;
    }
    struct pg_statement statement = {copy->statement, (int)width, values,
                                     lengths,         formats,    .deadline_seconds = PG_BATCH_SECONDS};
    AUTO_RESULT PGresult *result = pg_execute(pg, &statement, error);

    for (size_t i = 0; i < width; i++)
        buffer_finish(&arrays[i]);
    *news = result ? pg_integer(result, 0, 0) : 0;
    return result != NULL;
}

/* A data error is no failure here: it is undone, and left in `refusal`. */
static bool try_statement(const struct copy *copy, struct pg *pg, const struct change *changes, size_t count,
                          int64_t *news, struct error *refusal, struct error *error)
{
    *refusal = (struct error){0};
    if (!pg_script(pg, "savepoint attempt", error))
        return false;
    if (run_statement(copy, pg, changes, count, news, error))
        return pg_script(pg, "release attempt", error);
    *refusal = *error;
    return copy_is_data_error(copy, refusal) && pg_script(pg, "rollback to attempt; release attempt", error);
}

static bool store_dead_letter(struct copy *copy, struct pg *pg, const struct change *change, const char *sqlstate,
                              const char *cause, struct error *error)
{
    enum {
        KEY = 6,
        VALUE,
        COUNT = 10
    };
    const struct arrival *arrival = change->arrival;
    const struct record *record = &arrival->record;
    bool is_in_log = arrival->partition != NO_PARTITION;
    AUTO_FREE char *identity =
        change->high_water ? text_format("%.*s", (int)record->key.length, record->key.data) : NULL;
    struct pg_statement *statement =
        PG_STATEMENT("select outdex.park($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)", PG_INTEGER(copy->id),
                     identity ? record->source : "", identity, PG_INTEGER(record->version), sqlstate, cause,
                     record->key.data, record->value.data, is_in_log ? PG_INTEGER(arrival->partition) : NULL,
                     is_in_log ? PG_INTEGER(arrival->offset) : NULL);

    statement->lengths = (const int[COUNT]){[KEY] = (int)record->key.length, [VALUE] = (int)record->value.length};
    statement->formats = (const int[COUNT]){[KEY] = 1, [VALUE] = 1};
    copy->tally.parked++;
    snprintf(copy->tally.parked_sqlstate, sizeof copy->tally.parked_sqlstate, "%s", sqlstate);
    return pg_execute_only(pg, statement, error);
}

/* Its old entries go, since absent is better than wrong. If even its identity is refused, it has none. */
static bool park(struct copy *copy, struct pg *pg, struct change change, const char *sqlstate, const char *cause,
                 struct error *error)
{
    struct error refusal = {0};
    int64_t news = 1;

    change.flags &= ~(CHANGE_EXISTS | CHANGE_IS_NEW);
    if (change.high_water && !try_statement(copy, pg, &change, 1, &news, &refusal, error))
        return false;
    if (pg_may_be_bad_input(&refusal)) /* with no row to blame, it is the statement that is broken */
        return false;
    return (!news && !refusal.kind) || store_dead_letter(copy, pg, &change, sqlstate, cause, error);
}

static void count_applied(struct copy *copy, size_t count, int64_t news)
{
    copy->tally.applied += news;
    copy->tally.skipped[SKIP_SUPERSEDED] += (int64_t)count - news;
}

/* The stretch halves while it is refused, until the record at fault is alone, and then grows again. */
static bool write_carefully(struct copy *copy, struct pg *pg, size_t count, struct error *error)
{
    struct error refusal;
    int64_t news = 0;

    for (size_t done = 0, stretch = count; done < count;) {
        stretch = stretch < count - done ? stretch : count - done;
        if (!try_statement(copy, pg, copy->changes + done, stretch, &news, &refusal, error))
            return false;
        if (!refusal.kind) {
            count_applied(copy, stretch, news);
            done += stretch;
            stretch *= 2;
        } else if (stretch > 1) {
            stretch /= 2;
        } else if (!park(copy, pg, copy->changes[done++], refusal.sqlstate, refusal.message, error)) {
            return false;
        }
    }
    return true;
}

/* Moves the changes that can only be parked to the end, and returns how many others there are. */
static size_t set_errors_apart(struct copy *copy)
{
    size_t writable = 0;

    for (size_t i = 0; i < copy->change_count; i++) {
        struct change change = copy->changes[i];

        if (is_writable(&change)) {
            copy->changes[i] = copy->changes[writable];
            copy->changes[writable++] = change;
        }
    }
    return writable;
}

bool copy_write(struct copy *copy, struct pg *pg, bool is_careful, struct error *error)
{
    size_t writable = set_errors_apart(copy);
    int64_t news = 0;

    copy->tally.applied = copy->tally.parked = 0;
    if (!copy_flag_new_rows(copy, pg, writable, error))
        return false;
    if (is_careful && !write_carefully(copy, pg, writable, error))
        return false;
    if (!is_careful && writable) {
        if (!run_statement(copy, pg, copy->changes, writable, &news, error))
            return false;
        count_applied(copy, writable, news);
    }
    for (size_t i = writable; i < copy->change_count; i++) {
        const json_t *body = copy->changes[i].arrival->record.body;

        if (!park(copy, pg, copy->changes[i], member_text(body, "sqlstate"), member_text(body, "error"), error))
            return false;
    }
    return true;
}
