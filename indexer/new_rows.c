/* Most identities are serial numbers. A row above all that its lane has held has no entry, so none is looked for. */
#include "common/clock.h"
#include "common/json.h"
#include "indexer/build.h"

enum {
    WORTH_ASKING = 1000 /* changes in a batch */
};

/* Another process writes to a lane only by moving its serial, which fails our next batch and so has us ask again. */
static bool ask_for_ceilings(struct copy *copy, struct pg *pg, const char *query, struct error *error)
{
    AUTO_RESULT PGresult *highest = pg_query(pg, error, query);

    if (!highest)
        return false;
    for (struct lane *lane = copy->lanes; lane < copy->lanes + copy->lane_count; lane++)
        for (size_t i = 0; i < lane->source_count; i++)
            lane->sources[i].ceiling = pg_integer(highest, 0, 0);
    copy->has_ceilings = true;
    return true;
}

/* The store may read other spellings too, so they count as the highest there is. */
static int64_t leading_identity(const struct copy *copy, const struct record *record)
{
    const char *text = record_field(record, copy->inputs[0].name, 0)->text.data;
    char *end = NULL;
    int64_t number = strtoll(text, &end, 10);

    return *end ? INT64_MAX : number;
}

bool copy_flag_new_rows(struct copy *copy, struct pg *pg, size_t count, struct error *error)
{
    const char *query = member_text(copy->state, "ceiling_query");

    if (query && !copy->has_ceilings && count >= WORTH_ASKING && !ask_for_ceilings(copy, pg, query, error))
        return false;
    for (struct change *change = copy->changes; copy->has_ceilings && change < copy->changes + count; change++) {
        if (!(change->flags & CHANGE_EXISTS))
            continue;
        int64_t number = leading_identity(copy, &change->arrival->record);

        if (number > change->high_water->ceiling && number < INT64_MAX && !(change->flags & CHANGE_IS_LATE))
            change->flags |= CHANGE_IS_NEW;
        change->high_water->ceiling = greatest(change->high_water->ceiling, number);
    }
    return true;
}
