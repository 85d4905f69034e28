#include "indexer/new_rows.h"

#include "common/clock.h"
#include "indexer/copy.h"
#include "indexer/statements.h"

/* The answer stays true as long as only this indexer writes to its lanes. If another process does, that moves their
 * serials on, so our next batch fails and the build is loaded again. */
static bool ask_for_max_identity(struct build *build, struct pg *pg, struct error *error)
{
    const char *sql = build_statement(build, STATEMENT_MAX_IDENTITY, pg, error);
    int64_t highest = 0;

    if (sql && !*sql)
        return true;
    if (!sql || !pg_number(pg, &highest, error, sql))
        return false;
    each (lane, build->lanes)
        each (high_water, lane->sources)
            high_water->max_identity = highest;
    build->knows_max_identities = true;
    return true;
}

/* PostgreSQL accepts more spellings of a number than strtoll() does. To be safe, those count as the highest number. */
static int64_t leading_identity(const struct build *build, const struct record *record)
{
    char *end = NULL;
    int64_t number = strtoll(build_input(build, record, 0)->text.data, &end, 10);

    return *end ? INT64_MAX : number;
}

bool flag_new_rows(struct build *build, struct pg *pg, struct change *changes, size_t count, struct error *error)
{
    if (!build->knows_max_identities && count >= WORTH_COPYING && !ask_for_max_identity(build, pg, error))
        return false;
    for (size_t i = 0; build->knows_max_identities && i < count; i++) {
        struct change *change = &changes[i];

        if (!(change->flags & CHANGE_EXISTS))
            continue;
        int64_t number = leading_identity(build, &change->arrival->record);

        if (number > change->high_water->max_identity && number < INT64_MAX && !(change->flags & CHANGE_IS_LATE))
            change->flags |= CHANGE_IS_NEW;
        change->high_water->max_identity = greatest(change->high_water->max_identity, number);
    }
    return true;
}
