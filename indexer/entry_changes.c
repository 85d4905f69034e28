#include "indexer/entry_changes.h"

#include "indexer/statements.h"

/* The parameters of the statement from outdex.batch_statement(). After the inputs comes `kept_from`, if the statement
 * keeps entries. */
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

static bool keeps_entries(const struct change *change)
{
    return change->keeps_entries && (change->flags & (CHANGE_EXISTS | CHANGE_IS_NEW)) == CHANGE_EXISTS;
}

static bool compose(const struct build *build, enum statement_kind kind, struct pg *pg, const struct change *changes,
                    size_t count, struct array_statement *composed, struct error *error)
{
    size_t kept_from = FIRST_INPUT + build->definition.inputs.count, width = kept_from + (kind == STATEMENT_KEEPING);
    const char *sql = build_statement(build, kind, pg, error);

    if (!sql)
        return false;
    AUTO_FREE struct buffer *arrays = allocate(width, sizeof *arrays);

    for (size_t i = 0; i < width; i++)
        pg_array_start(&arrays[i], i == VERSIONS || i == FLAGS || i == kept_from ? PG_ELEMENT_BIGINT : PG_ELEMENT_TEXT);
    for (const struct change *change = changes; change < changes + count; change++) {
        add_change(build, arrays, change);
        /* An entry from before the last full refill must not be kept, since the sweep may be about to delete it. */
        if (width > kept_from)
            pg_array_add_bigint(&arrays[kept_from], keeps_entries(change) ? change->high_water->sweep : INT64_MAX);
    }
    *composed = array_statement_of(sql, arrays, width);
    return true;
}

bool entry_changes_compose(const struct build *build, struct pg *pg, const struct change *changes, size_t count,
                           struct array_statement *composed, struct error *error)
{
    bool keeps_any = false;

    for (size_t i = 0; i < count; i++)
        keeps_any |= keeps_entries(&changes[i]);
    return compose(build, keeps_any ? STATEMENT_KEEPING : STATEMENT_REPLACING, pg, changes, count, composed, error);
}

bool entry_changes_apply(const struct build *build, struct pg *pg, const struct change *changes, size_t count,
                         int deadline_seconds, int64_t *applied, struct error *error)
{
    AUTO_ARRAY_STATEMENT struct array_statement composed = {0};

    if (!entry_changes_compose(build, pg, changes, count, &composed, error))
        return false;
    composed.statement.deadline_seconds = deadline_seconds;
    return pg_execute_number(pg, &composed.statement, applied, error);
}

bool entry_changes_evaluate(const struct build *build, struct pg *pg, const struct change *changes, size_t count,
                            struct error *error)
{
    AUTO_ARRAY_STATEMENT struct array_statement composed = {0};

    if (!compose(build, STATEMENT_EVALUATION, pg, changes, count, &composed, error))
        return false;
    composed.statement.deadline_seconds = PG_BATCH_SECONDS;
    return pg_execute_only(pg, &composed.statement, error);
}
