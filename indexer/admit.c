/* Decides, with no database, which of a batch's records a copy needs. */
#include "common/clock.h"
#include "common/json.h"
#include "common/key_table.h"
#include "indexer/build.h"

/* A replay meets gaps that were there before it began. Those it can tell apart only if it has some time. */
enum {
    REPLAY_GRACE_MS = 60000
};

/* Returns false if the lane has passed the arrival before. */
static bool step_over(struct copy *copy, struct lane *lane, const struct arrival *arrival)
{
    if (arrival->partition == NO_PARTITION)
        return true;
    if (arrival->offset < lane->next_offset)
        return false;
    /* A transaction's marker leaves a gap of one. A wider one may be where compaction took a delete. */
    if (!lane->read_at)
        lane->read_at = clock_wall_us() / 1000;
    else if (arrival->offset > lane->next_offset + 1 &&
             lane->read_at < arrival->horizon_ms - (copy->is_built ? 0 : REPLAY_GRACE_MS))
        lane_note_loss(copy, lane, "went unread for longer than it keeps deletes");
    lane->next_offset = arrival->offset + 1;
    if (arrival->published_ms > lane->read_at)
        lane->read_at = greatest(lane->read_at, least(arrival->published_ms, clock_wall_us() / 1000));
    return true;
}

/* One that was published before the index's columns were must not be indexed with NULLs. A resync replaces it. */
static bool has_columns(struct copy *copy, const struct record *record)
{
    for (size_t i = 0; i < (record->kind == RECORD_ROW ? copy->input_count : copy->identity_count); i++) {
        const struct field *field = record_field(record, copy->inputs[i].name, copy->inputs[i].place);

        if (!field || (i < copy->identity_count) != (field < record->fields + record->identity_count))
            return false;
        copy->inputs[i].place = (size_t)(field - record->fields);
    }
    return record->identity_count == copy->identity_count;
}

/* `rows` gives each row's place in the changes, plus one. */
static void admit_row(struct copy *copy, struct key_table *rows, struct high_water *high_water,
                      const struct arrival *arrival)
{
    const struct record *record = &arrival->record;

    if (!has_columns(copy, record) || (high_water->is_mismatched && copy->is_built && record->kind != RECORD_DELETE)) {
        copy->tally.skipped[SKIP_OTHER_COLUMNS]++;
        return;
    }
    struct change change = {arrival, high_water, record->version <= high_water->newest ? CHANGE_IS_LATE : 0};
    size_t *slot = key_table_number(rows, record->key);

    high_water->newest = greatest(high_water->newest, record->version);
    high_water->unmarked++;
    if (!*slot) {
        copy->changes[copy->change_count++] = change;
        *slot = copy->change_count;
        return;
    }
    copy->tally.skipped[SKIP_SUPERSEDED]++;
    if (record->version > copy->changes[*slot - 1].arrival->record.version)
        copy->changes[*slot - 1] = change;
}

static void admit(struct copy *copy, struct key_table *rows, const struct arrival *arrival)
{
    const struct record *record = &arrival->record;
    struct lane *lane = copy_lane(copy, arrival->partition, record->source);

    if (!lane || !step_over(copy, lane, arrival))
        return;
    lane->is_changed = true;

    struct high_water *high_water = lane_source(lane, record->source);
    bool is_news = high_water && record->version > high_water->version;
    if (record->kind == RECORD_GARBLED || (record->undecodable && !(is_news && has_columns(copy, record))))
        copy->changes[copy->change_count++] = (struct change){.arrival = arrival};
    else if (is_news && record->kind == RECORD_MARK)
        mark_take(copy, high_water, record);
    else if (is_news)
        admit_row(copy, rows, high_water, arrival);
    else if (record->kind != RECORD_MARK)
        copy->tally.skipped[high_water ? SKIP_REPEAT : SKIP_UNKNOWN_SOURCE]++;
}

void copy_admit(struct copy *copy, const struct arrival *arrivals, size_t count)
{
    size_t own = 0;

    copy->tally = (struct tally){0};
    copy->change_count = 0;
    for (size_t i = 0; i < count; i++)
        own += text_equal(arrivals[i].stream, copy->stream);

    struct key_table rows = key_table_for(own);
    copy->changes = reallocate(copy->changes, own, sizeof *copy->changes);
    for (size_t i = 0; own && i < count; i++)
        if (own == count || text_equal(arrivals[i].stream, copy->stream))
            admit(copy, &rows, &arrivals[i]);
    key_table_finish(&rows);

    for (struct change *change = copy->changes; change < copy->changes + copy->change_count; change++) {
        if (change->arrival->record.kind == RECORD_ROW)
            change->flags |= CHANGE_EXISTS;
        if (change->high_water && change->arrival->record.version > change->high_water->version)
            change->flags |= CHANGE_IS_UNMARKED;
    }
}
