#include "indexer/write.h"

#include "common/pg/bisect.h"
#include "indexer/entry_changes.h"
#include "indexer/new_rows.h"

struct writing {
    struct build *build;
    struct pg *pg;
    const struct change *changes;
    struct write_counts *counts;
};

static bool runs_user_sql(const struct build *build)
{
    return build->definition.compute.count || build->definition.where;
}

bool write_may_be_records_fault(const struct build *build, const struct error *error)
{
    return error_may_be_rows_fault(error, runs_user_sql(build));
}

/* A savepoint lets the transaction go on if the changes are refused. */
static bool try_changes(const struct writing *writing, const struct change *changes, size_t count, int64_t *applied,
                        struct error *error)
{
    struct error lost;

    if (!pg_script(writing->pg, "savepoint attempt", error))
        return false;
    if (entry_changes_apply(writing->build, writing->pg, changes, count, applied, error))
        return pg_script(writing->pg, "release attempt", error);
    if (!pg_is_lost(writing->pg) && !pg_script(writing->pg, "rollback to attempt; release attempt", &lost))
        *error = lost;
    return false;
}

static bool store_dead_letter(const struct writing *writing, const struct change *change, const char *sqlstate,
                              const char *cause, struct error *error)
{
    enum {
        KEY = 6,
        VALUE,
        COUNT = 10
    };
    const struct arrival *arrival = change->arrival;
    const struct record *record = &arrival->record;
    AUTO_FREE char *identity =
        change->high_water ? text_format("%.*s", (int)record->key.length, record->key.data) : NULL;
    struct pg_statement *statement =
        PG_STATEMENT("select outdex.park($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)", PG_INTEGER(writing->build->id),
                     identity ? record->source : "", identity, PG_INTEGER(record->version), sqlstate, cause,
                     record->key.data, record->value.data, arrival->origin ? PG_INTEGER(arrival->lane) : NULL,
                     arrival->origin ? PG_INTEGER(arrival->origin->address) : NULL);

    statement->lengths = (const int[COUNT]){[KEY] = (int)record->key.length, [VALUE] = (int)record->value.length};
    statement->formats = (const int[COUNT]){[KEY] = 1, [VALUE] = 1};
    writing->counts->parked++;
    snprintf(writing->counts->parked_sqlstate, sizeof writing->counts->parked_sqlstate, "%s", sqlstate);
    return pg_execute_only(writing->pg, statement, error);
}

/* The row's old entries are deleted, since absent is better than wrong. If even that is refused for a bad value, the
 * identity is not of its type, and so the row has none. */
static bool park(const struct writing *writing, struct change change, const char *sqlstate, const char *cause,
                 struct error *error)
{
    int64_t is_news = true;

    change.flags &= ~(CHANGE_EXISTS | CHANGE_IS_NEW);
    if (change.high_water && !try_changes(writing, &change, 1, &is_news, error)) {
        if (!error_may_be_rows_fault(error, false))
            return false;
        is_news = true;
    }
    return !is_news || store_dead_letter(writing, &change, sqlstate, cause, error);
}

static bool write_some(void *context, size_t first, size_t *count, struct error *error)
{
    const struct writing *writing = context;
    int64_t applied = 0;

    if (!try_changes(writing, writing->changes + first, *count, &applied, error))
        return false;
    writing->counts->applied += applied;
    writing->counts->superseded += (int64_t)*count - applied;
    return true;
}

static bool park_refused(void *context, size_t row, struct error *error)
{
    const struct writing *writing = context;
    struct error cause = *error;

    return park(writing, writing->changes[row], cause.sqlstate, cause.message, error);
}

/* Moves the changes that can only be parked to the end, and returns how many others there are. */
static size_t set_errors_apart(struct admission *admission)
{
    size_t writable = 0;

    each (change, admission->changes) {
        struct change moved = *change;

        if (moved.high_water && moved.arrival->record.kind != RECORD_ERROR) {
            *change = admission->changes.items[writable];
            admission->changes.items[writable++] = moved;
        }
    }
    return writable;
}

bool write_changes(struct build *build, struct pg *pg, struct admission *admission, bool finds_faults,
                   struct write_counts *counts, struct error *error)
{
    struct change *changes = admission->changes.items;
    struct writing writing = {build, pg, changes, counts};
    size_t writable = set_errors_apart(admission);

    *counts = (struct write_counts){0};
    if (!flag_new_rows(build, pg, changes, writable, error))
        return false;
    if (finds_faults) {
        if (!bisect(&(struct bisection){write_some, park_refused, &writing, runs_user_sql(build)}, 0, &writable, error))
            return false;
    } else if (writable) {
        if (!entry_changes_apply(build, pg, changes, writable, &counts->applied, error))
            return false;
        counts->superseded = (int64_t)writable - counts->applied;
    }
    for (size_t i = writable; i < admission->changes.count; i++)
        if (!park(&writing, changes[i], changes[i].arrival->record.sqlstate, changes[i].arrival->record.error, error))
            return false;
    return true;
}
