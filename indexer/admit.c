#include "indexer/admit.h"

#include "common/clock.h"
#include "common/key_table.h"

struct admitting {
    struct build *build;
    struct admission result;
    struct key_table rows; /* each row's place among the changes, plus one */
};

/* An index may read a column that the source began to publish only later. An earlier record lacks that column, and must
 * not be indexed with a NULL in its place. It is skipped, and the full refill that adds the column replaces it. */
static bool has_columns(const struct build *build, const struct record *record, bool needs_values)
{
    size_t identity_count = build->definition.identity.count;

    for (size_t i = 0; i < (needs_values ? build->definition.inputs.count : identity_count); i++) {
        const struct field *field = build_input(build, record, i);

        if (!field || (i < identity_count) != (field < record->fields + record->identity_count))
            return false;
    }
    return record->identity_count == identity_count;
}

/* Why the record must be parked in this index; the message is NULL if it need not be. If only some of a row's columns
 * failed in the source, that matters only to an index that reads one of them. */
static struct row_failure failure_in(const struct build *build, const struct record *record)
{
    if (record->kind != RECORD_ROW)
        return (struct row_failure){record->sqlstate, record->error};
    for (size_t i = 0; record->failed && i < build->definition.inputs.count; i++) {
        struct row_failure failure = record_column_failure(record, build->definition.inputs.items[i].name);

        if (failure.message)
            return failure;
    }
    return (struct row_failure){0};
}

/* A build whose columns no longer fit the source's keeps its entries as they are until a next build replaces it. It
 * still takes deletes, since a deleted row must not stay visible. */
static bool is_frozen_against(const struct build *build, const struct high_water *high_water,
                              const struct record *record)
{
    return high_water->is_mismatched && build->is_built && record->kind != RECORD_DELETE;
}

/* Whether the row's unchanged entries may stay, with their old version. They may not during a full refill, since the
 * sweep after it deletes all entries with an old version. The last mark says whether a refill is running, unless
 * compaction may have removed later marks.
 *
 * Nor may they while a tenant is left out. A sweep skips that tenant only until it comes back, and may still be running
 * then. */
static bool may_keep_entries(const struct build *build, const struct high_water *high_water,
                             const struct arrival *arrival)
{
    return arrival->record.kind == RECORD_ROW && build->is_built && high_water->is_between_refills &&
           !high_water->is_lost && !high_water->left_out &&
           (!arrival->origin || arrival->origin->keeps_links(arrival->origin, true));
}

static void admit_row(struct admitting *admitting, struct high_water *high_water, const struct arrival *arrival)
{
    const struct record *record = &arrival->record;
    struct admission *result = &admitting->result;
    struct row_failure failure = failure_in(admitting->build, record);

    if (!has_columns(admitting->build, record, record->kind == RECORD_ROW && !failure.message) ||
        is_frozen_against(admitting->build, high_water, record)) {
        result->skipped[SKIP_OTHER_COLUMNS]++;
        return;
    }
    struct change change = {arrival, high_water, record->version <= high_water->newest ? CHANGE_IS_LATE : 0,
                            !failure.message && may_keep_entries(admitting->build, high_water, arrival),
                            .failure = failure};
    size_t *place = key_table_number(&admitting->rows, record->key);

    high_water->newest = greatest(high_water->newest, record->version);
    high_water->unmarked++;
    if (change.keeps_entries)
        high_water->newest_keeping = greatest(high_water->newest_keeping, record->version);
    if (!*place) {
        list_add(result->changes, change);
        *place = result->changes.count;
        return;
    }
    result->skipped[SKIP_SUPERSEDED]++;
    if (record->version > result->changes.items[*place - 1].arrival->record.version)
        result->changes.items[*place - 1] = change;
    result->changes.items[*place - 1].has_other_records = true;
}

static void admit_mark(struct admitting *admitting, struct lane *lane, struct high_water *high_water,
                       const struct arrival *arrival)
{
    const struct build *build = admitting->build;
    const struct record *record = &arrival->record;
    struct admission *result = &admitting->result;
    int64_t oldest = record->mark->oldest_change;

    if (oldest > 0 && high_water->unmarked && build->is_built) {
        result->oldest_change = result->timed_records ? least(result->oldest_change, oldest) : oldest;
        result->timed_records += high_water->unmarked;
    }
    /* A build that starts in the middle of a stream has not seen what its first mark links to. That is no loss, since
     * such a build asks for a full refill anyway. */
    if ((high_water->version || high_water->has_history) && !high_water_holds_link(high_water, record->mark->link) &&
        (!arrival->origin || arrival->origin->keeps_links(arrival->origin, build->is_built))) {
        high_water->is_lost = true;
        lane->loss = "has lost records";
    }
    high_water_count_rows(high_water, record->mark, build->is_built);
    high_water_advance(high_water, &build->definition, build->types, record->version, record->mark, &result->marks);
}

/* Moves the lane's position past the record. Returns false if the build has read that record before. */
static bool move_past(const struct build *build, struct lane *lane, const struct origin *origin)
{
    enum continuity continuity =
        origin ? origin->advance(origin, build->is_built, &lane->position) : CONTINUITY_UNBROKEN;

    if (continuity == CONTINUITY_BROKEN)
        lane_note_loss(lane, "went unread for longer than it keeps deletes");
    lane->is_changed |= continuity != CONTINUITY_ALREADY_READ;
    return continuity != CONTINUITY_ALREADY_READ;
}

static void admit(struct admitting *admitting, const struct arrival *arrival)
{
    const struct record *record = &arrival->record;
    struct lane *lane = lanes_find(admitting->build->lanes, arrival->lane, record->source);

    if (!lane || !move_past(admitting->build, lane, arrival->origin))
        return;

    struct high_water *high_water = lane_source(lane, record->source);
    bool is_obsolete = record->kind == RECORD_DELETE && record->version == WIRE_OBSOLETE_VERSION;
    bool is_news = high_water && record->version > high_water->version && !is_obsolete;
    if (is_news && record->kind != RECORD_MARK)
        high_water->records++;
    if (record->kind == RECORD_GARBLED ||
        (record->undecodable && !(is_news && has_columns(admitting->build, record, false))))
        list_add(admitting->result.changes, (struct change){arrival, .failure = {record->sqlstate, record->error}});
    else if (is_news && record->kind == RECORD_MARK)
        admit_mark(admitting, lane, high_water, arrival);
    else if (is_news)
        admit_row(admitting, high_water, arrival);
    else if (record->kind != RECORD_MARK)
        admitting->result.skipped[high_water ? SKIP_REPEAT : SKIP_UNKNOWN_SOURCE]++;
}

struct admission admit_batch(struct build *build, const struct arrival *const *arrivals, size_t count)
{
    struct admitting admitting = {build, .rows = key_table_for(count)};

    for (size_t i = 0; i < count; i++)
        admit(&admitting, arrivals[i]);
    key_table_finish(&admitting.rows);

    each (change, admitting.result.changes) {
        if (change->arrival->record.kind == RECORD_ROW && !change->failure.message)
            change->flags |= CHANGE_EXISTS;
        if (change->high_water && change->arrival->record.version > change->high_water->version)
            change->flags |= CHANGE_IS_UNMARKED;
    }
    return admitting.result;
}

size_t changes_put_first(struct change *changes, size_t count, bool (*passes)(const struct change *))
{
    size_t passed = 0;

    for (size_t i = 0; i < count; i++) {
        struct change moved = changes[i];

        if (passes(&moved)) {
            changes[i] = changes[passed];
            changes[passed++] = moved;
        }
    }
    return passed;
}
