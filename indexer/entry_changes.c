#include "indexer/entry_changes.h"

#include "common/pg/array.h"

/* The parameters of outdex.batch_statement(). The inputs follow. */
enum {
    SOURCES,
    VERSIONS,
    FLAGS,
    FIRST_INPUT
};

static void add_change(const struct build *build, struct buffer *arrays, const struct change *change)
{
    const struct record *record = &change->arrival->record;

    pg_array_add(&arrays[SOURCES], bytes_of(record->source));
    pg_array_add_bigint(&arrays[VERSIONS], record->version);
    pg_array_add_bigint(&arrays[FLAGS], change->flags);
    for (size_t i = 0; i < build->definition.inputs.count; i++) {
        struct bytes text = {0};

        if (i < build->definition.identity.count || change->flags & CHANGE_EXISTS)
            text = build_input(build, record, i)->text;
        pg_array_add(&arrays[FIRST_INPUT + i], text);
    }
}

bool entry_changes_apply(const struct build *build, struct pg *pg, const struct change *changes, size_t count,
                         int64_t *applied, struct error *error)
{
    size_t width = FIRST_INPUT + build->definition.inputs.count;
    AUTO_FREE struct buffer *arrays = allocate(width, sizeof *arrays);
    AUTO_FREE const char **values = allocate(width, sizeof *values);
    AUTO_FREE int *lengths = allocate(width, sizeof *lengths);
    AUTO_FREE int *formats = allocate(width, sizeof *formats);

    for (size_t i = 0; i < width; i++)
        pg_array_start(&arrays[i], i == VERSIONS || i == FLAGS ? PG_ELEMENT_BIGINT : PG_ELEMENT_TEXT);
    for (size_t i = 0; i < count; i++)
        add_change(build, arrays, &changes[i]);
    for (size_t i = 0; i < width; i++) {
        values[i] = arrays[i].data;
        lengths[i] = (int)arrays[i].length;
        formats[i] = 1;
    }
    struct pg_statement statement = {build->batch_sql, (int)width, values,
                                     lengths,          formats,    .deadline_seconds = PG_BATCH_SECONDS};
    bool succeeded = pg_execute_number(pg, &statement, applied, error);

    for (size_t i = 0; i < width; i++)
        buffer_finish(&arrays[i]);
    return succeeded;
}
