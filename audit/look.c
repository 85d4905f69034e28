#include "audit/comparison.h"
#include "common/clock.h"
#include "common/pg/rows.h"
#include "common/record/wire.h"

/* Looks at the first of the rows or at more, and returns at how many. 0 is failure. */
typedef size_t look_function(struct verification *, struct verified_source *, struct checked_rows, struct error *);

struct checked_rows checked_rows_of(const struct verification *verification, const json_t *keys)
{
    struct checked_rows rows = {allocate(json_array_size(keys) + 1, sizeof *rows.items), json_array_size(keys)};
    size_t stores = verification->store_count;

    each_item (key, keys) {
        struct footprint *both = allocate(2 * stores, sizeof *both);

        rows.items[key_at] = (struct checked_row){.key = json_incref(key), .expected = both, .found = both + stores};
    }
    return rows;
}

void checked_rows_finish(struct checked_rows *rows)
{
    for (size_t i = 0; i < rows->count; i++) {
        json_decref(rows->items[i].key);
        free(rows->items[i].expected);
    }
    free(rows->items);
}

char *checked_keys(struct checked_rows rows)
{
    AUTO_JSON json_t *keys = json_array();

    for (size_t i = 0; i < rows.count; i++)
        json_array_append(keys, rows.items[i].key);
    return json_text(keys);
}

bool is_row_fault(const struct error *error)
{
    /* Bad data, limits, and what a user's function may raise. */
    static const char *const classes[] = {"21", "22", "23", "2F", "38", "39", "54", "P0"};

    for (size_t i = 0; i < COUNT_OF(classes); i++)
        if (error_is(error, classes[i]))
            return true;
    return false;
}

static bool work_out_entries(struct verification *verification, struct checked_rows rows, const json_t *inputs,
                             struct error *error)
{
    AUTO_FREE char *list = json_text(inputs);

    for (size_t at = 0; at < verification->store_count; at++) {
        const struct verified_store *store = &verification->stores[at];
        AUTO_JSON json_t *result = gather_rows(store->pg, error, member_text(store->statements, "expected"), list);

        if (!result)
            return error_wrap(error, "store %s", store->name);
        for (size_t i = 0; i < rows.count; i++)
            rows.items[i].expected[at] = (struct footprint){0};
        each_item (line, result)
            rows.items[cell_integer(line, 0) - 1].expected[at] =
                (struct footprint){cell_integer(line, 1), cell_integer(line, 2)};
    }
    return true;
}

static size_t read_rows(struct verification *verification, struct verified_source *source, struct checked_rows rows,
                        struct error *error)
{
    rows.count = rows.count < source->stride ? rows.count : source->stride;

    bool is_cut = false;
    AUTO_FREE char *keys = checked_keys(rows);
    AUTO_JSON json_t *inputs = json_array();
    AUTO_JSON json_t *result = gather_some(
        source->pg, PG_STATEMENT(member_text(source->statements, "check"), keys, PG_INTEGER(WIRE_MOST_BYTES)),
        GATHER_BYTES / 2, &is_cut, error);

    if (!result)
        return error_wrap(error, "source %s", source->name);
    rows.count = json_array_size(result);
    source->stride = is_cut ? rows.count : (size_t)least((int64_t)source->stride * 2, VERIFY_PAGE_ROWS);
    each_item (line, result) {
        bool is_too_large = text_equal(cell_text(line, 0), "");

        rows.items[line_at].state = (struct row_state){
            .hash = cell_integer(line, 1), .writer = cell_integer(line, 2), .is_faulty = is_too_large};
        json_array_append(inputs, is_too_large ? json_null() : json_array_get(line, 0));
    }
    return work_out_entries(verification, rows, inputs, error) ? rows.count : 0;
}

static size_t blame_row(struct verification *verification, struct verified_source *source, struct checked_rows row,
                        struct error *error)
{
    AUTO_FREE char *keys = checked_keys(row);
    AUTO_JSON json_t *absent = gather_rows(source->pg, error, member_text(source->statements, "absent"), keys);

    if (!absent && !is_row_fault(error))
        return error_wrap(error, "source %s", source->name);
    row.items->state =
        (struct row_state){.is_faulty = absent && json_array_size(absent) == 0, .is_impossible = !absent};
    memset(row.items->expected, 0, verification->store_count * sizeof(struct footprint));
    return 1;
}

static size_t forget_entries(struct verification *verification, struct verified_source *source,
                             struct checked_rows rows, struct error *error)
{
    (void)source;
    (void)error;
    for (struct checked_row *row = rows.items; row < rows.items + rows.count; row++) {
        memset(row->found, 0, verification->store_count * sizeof *row->found);
        row->version = 0;
        row->is_parked = false;
    }
    return rows.count;
}

static size_t read_entries(struct verification *verification, struct verified_source *source, struct checked_rows rows,
                           struct error *error)
{
    AUTO_FREE char *keys = checked_keys(rows);

    forget_entries(verification, source, rows, error);
    for (size_t at = 0; at < verification->store_count; at++) {
        const struct verified_store *store = &verification->stores[at];
        AUTO_JSON json_t *result =
            gather_rows(store->pg, error, member_text(store->statements, "found"), keys, source->name);

        if (!result)
            return error_wrap(error, "store %s", store->name);
        each_item (line, result) {
            struct checked_row *row = &rows.items[cell_integer(line, 0) - 1];

            row->found[at] = (struct footprint){cell_integer(line, 1), cell_integer(line, 2)};
            row->version = greatest(row->version, cell_integer(line, 3));
            row->is_parked |= cell_flag(line, 4);
        }
    }
    return rows.count;
}

/* One bad value fails a whole statement, so the span is halved until that row is alone, and goes to `on_fault`. */
static bool look_at_all(struct verification *verification, struct verified_source *source, struct checked_rows rows,
                        look_function *look, look_function *on_fault, struct error *error)
{
    for (size_t done = 0, span = rows.count; done < rows.count;) {
        struct checked_rows part = {rows.items + done, span < rows.count - done ? span : rows.count - done};
        size_t seen = look(verification, source, part, error);

        if (!seen && !is_row_fault(error))
            return false;
        if (!seen && part.count > 1) {
            span = part.count / 2;
            continue;
        }
        if (!seen && !on_fault(verification, source, part, error))
            return false;
        done += seen ? seen : 1;
        span = 2 * part.count;
    }
    return true;
}

bool look_at_source(struct verification *verification, struct verified_source *source, struct checked_rows rows,
                    struct error *error)
{
    return look_at_all(verification, source, rows, read_rows, blame_row, error);
}

bool look_at_entries(struct verification *verification, struct verified_source *source, struct checked_rows rows,
                     struct error *error)
{
    return look_at_all(verification, source, rows, read_entries, forget_entries, error);
}

bool look_at_version(const struct verified_source *source, int64_t *last_version, struct error *error)
{
    AUTO_JSON json_t *version = gather_json(source->pg, error, "select last_value from outdex.last_version");

    *last_version = json_integer_value(version);
    return version || error_wrap(error, "source %s", source->name);
}

enum drift apparent_drift(const struct verification *verification, const struct checked_row *row, int64_t last_version)
{
    bool should_have_entries = row->state.is_faulty, has_entries = false;

    if (!row->state.is_faulty && row->version <= last_version &&
        memcmp(row->expected, row->found, verification->store_count * sizeof *row->found) == 0)
        return DRIFT_NONE;
    for (size_t at = 0; at < verification->store_count; at++) {
        should_have_entries |= row->expected[at].entries > 0;
        has_entries |= row->found[at].entries > 0;
    }
    if (!has_entries)
        return DRIFT_MISSING;
    return should_have_entries ? DRIFT_DIFFERENT : DRIFT_EXTRA;
}
