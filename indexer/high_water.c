#include "indexer/high_water.h"

#include "common/clock.h"
#include "common/pg/constants.h"

/* The name that each number has in the column `marks` of outdex.progress. A number that is 0 is left out, and so is
 * NULL in SQL. */
static const struct stored_number {
    const char *name;
    size_t offset;
} stored_numbers[] = {
    {"floor", offsetof(struct high_water, floor)},
    {"log", offsetof(struct high_water, log)},
    {"time", offsetof(struct high_water, time)},
    {"as_of", offsetof(struct high_water, as_of)},
    {"earlier_as_of", offsetof(struct high_water, earlier_as_of)},
    {"records", offsetof(struct high_water, records)},
    {"needs", offsetof(struct high_water, needed_sweep)},
    {"earlier_time", offsetof(struct high_water, earlier_time)},
    {"earlier_needs", offsetof(struct high_water, earlier_needed_sweep)},
    {"whole_time", offsetof(struct high_water, whole_time)},
    {"whole_as_of", offsetof(struct high_water, whole_as_of)},
    {"lineage_since", offsetof(struct high_water, lineage_since)},
    {"covered", offsetof(struct high_water, covered)},
    {"sparing", offsetof(struct high_water, newest_keeping)},
    {"sweep", offsetof(struct high_water, sweep)},
    {"types", offsetof(struct high_water, types_digest)},
    {"sent", offsetof(struct high_water, sent)},
    {"resync_done", offsetof(struct high_water, resync_done)},
    {"resync_total", offsetof(struct high_water, resync_total)},
    {"rows_done", offsetof(struct high_water, rows_done)},
    {"rows_total", offsetof(struct high_water, rows_total)},
    {"rows_since", offsetof(struct high_water, rows_since)},
};

static int64_t *number_in(const struct high_water *high_water, const struct stored_number *number)
{
    return (int64_t *)((char *)high_water + number->offset);
}

struct high_water high_water_decode(const char *source, bool has_history, const json_t *json)
{
    struct high_water high_water = {.source = text_copy(source),
                                    .has_history = has_history,
                                    .version = member_integer(json, "version"),
                                    .newest = member_integer(json, "newest"),
                                    .is_lost = member_flag(json, "lost"),
                                    .is_between_refills = member_flag(json, "calm"),
                                    .snapshot = text_copy(member_text(json, "snapshot")),
                                    .left_out = json_copy(json_object_get(json, "left_out")),
                                    .whole_snapshot = text_copy(member_text(json, "whole_snapshot")),
                                    .lineage = text_copy(member_text(json, "lineage")),
                                    .problem = text_copy(member_text(json, "problem")),
                                    .is_mismatched = member_flag(json, "mismatched")};

    for (size_t i = 0; i < COUNT_OF(stored_numbers); i++)
        *number_in(&high_water, &stored_numbers[i]) = member_integer(json, stored_numbers[i].name);
    each_member (name, type, json_object_get(json, "wider"))
        list_add(high_water.wider, (struct wider_column){text_copy(name), text_copy(json_string_value(type))});
    return high_water;
}

json_t *high_water_encode(const struct high_water *high_water)
{
    json_t *json = json_pack("{sb sb sb ss* ss*}", "calm", high_water->is_between_refills, "lost", high_water->is_lost,
                             "mismatched", high_water->is_mismatched, "snapshot", high_water->snapshot, "problem",
                             high_water->problem);

    member_set_text(json, "lineage", high_water->lineage);
    member_set_text(json, "whole_snapshot", high_water->whole_snapshot);
    if (high_water->left_out)
        json_object_set(json, "left_out", high_water->left_out);
    member_set_integer(json, "version", high_water->version);
    member_set_integer(json, "newest", high_water->newest);
    for (size_t i = 0; i < COUNT_OF(stored_numbers); i++)
        if (*number_in(high_water, &stored_numbers[i]))
            member_set_integer(json, stored_numbers[i].name, *number_in(high_water, &stored_numbers[i]));
    if (high_water->wider.count)
        json_object_set_new(json, "wider", json_object());
    each (column, high_water->wider)
        member_set_text(json_object_get(json, "wider"), column->name, column->type);
    return json;
}

static void forget_wider(struct high_water *high_water)
{
    each (column, high_water->wider) {
        free(column->name);
        free(column->type);
    }
    high_water->wider.count = 0;
}

void high_water_finish(struct high_water *high_water)
{
    forget_wider(high_water);
    free(high_water->wider.items);
    free(high_water->source);
    free(high_water->snapshot);
    json_decref(high_water->left_out);
    free(high_water->whole_snapshot);
    free(high_water->lineage);
    free(high_water->problem);
}

static char *describe_unlike(const struct described_type *ours, const struct described_type *theirs)
{
    static const char remedy[] = "Make the two alike, and the index goes on by itself";

    if (strncmp(theirs->description, DEFINITION_PREFIX, strlen(DEFINITION_PREFIX)) == 0)
        return text_format("the %s has another definition in the store than in the source.\n%s", ours->name, remedy);
    return text_format("type %s is %s in the source, but %s in the store.\n%s", ours->name, theirs->description,
                       ours->description, remedy);
}

/* Why the source's records no longer fit the index, or NULL. A column that has only been widened does not count here.
 * The caller frees the text. */
static char *mismatch_of(const struct index_definition *definition, struct described_types store_types,
                         const struct mark *mark)
{
    if (!names_equal(mark->identity, definition->identity))
        return text_copy("the table's identity has changed.\nRun `outdex apply`");
    each (input, definition->inputs) {
        struct published_column column = published_column(mark->columns, input->name);

        if (column.fault)
            return text_copy(column.fault);
        if (!column.type)
            return text_format("column \"%s\" is not published.\nRun `outdex apply`", input->name);
        const struct compared_type *compared = index_input_compared(input, column.type);
        if (!compared || !(compared->fits || compared->is_wider))
            return text_format("column \"%s\" has changed from %s to %s.\nRun `outdex apply` to rebuild the index",
                               input->name, input->type, column.type);
        if (!text_equal(column.collation, input->source_collation))
            return text_format("column \"%s\" has another collation.\nRun `outdex apply` to rebuild the index",
                               input->name);
    }
    each (ours, store_types)
        each (theirs, mark->types)
            if (text_equal(ours->name, theirs->name) && theirs->description &&
                !text_equal(ours->description, theirs->description))
                return describe_unlike(ours, theirs);
    return NULL;
}

/* Notes the columns whose types have become wider than the build's. Returns that as a mismatch, or NULL. */
static char *note_wider(struct high_water *high_water, const struct index_definition *definition,
                        const struct mark *mark)
{
    each (input, definition->inputs) {
        const char *type = published_column(mark->columns, input->name).type;

        if (!index_input_compared(input, type)->fits)
            list_add(high_water->wider, (struct wider_column){text_copy(input->name), text_copy(type)});
    }
    return high_water->wider.count ? text_format("column \"%s\" has been widened", high_water->wider.items->name)
                                   : NULL;
}

static bool awaits_columns(const struct index_definition *definition, const struct mark *mark)
{
    each (input, definition->inputs)
        if (names_have(mark->pending, input->name))
            return true;
    return false;
}

/* Adds the tenants that the mark leaves out of this index. */
static void note_left_out(struct high_water *high_water, const struct index_definition *definition,
                          const struct mark *mark)
{
    each_member (tenant, columns, mark->left_out)
        each (input, definition->inputs) {
            if (!list_has(columns, input->name))
                continue;
            if (!high_water->left_out)
                high_water->left_out = json_object();
            json_object_set_new(high_water->left_out, tenant, json_true());
        }
}

/* A tenant stops being left out only with a mark that covers a snapshot. That snapshot counts once the sweep has been
 * through the tenant's entries. */
static void take_left_out(struct high_water *high_water, const struct index_definition *definition,
                          const struct mark *mark, bool is_covering)
{
    bool was_whole = !high_water->left_out;

    if (is_covering) {
        json_decref(high_water->left_out);
        high_water->left_out = NULL;
    }
    note_left_out(high_water, definition, mark);
    if (was_whole && high_water->left_out) {
        text_replace(&high_water->whole_snapshot, high_water->snapshot);
        high_water->whole_time = high_water->time;
        high_water->whole_as_of = high_water->as_of;
    } else if (!high_water->left_out) {
        text_replace(&high_water->whole_snapshot, NULL);
        high_water->whole_time = high_water->whole_as_of = 0;
    }
}

static void take_coverage(struct high_water *high_water, int64_t version, const struct mark *mark,
                          struct mark_effects *effects)
{
    effects->needs_maintenance |= mark->sweep > high_water->sweep;
    high_water->sweep = greatest(high_water->sweep, mark->sweep);
    if (!mark->snapshot)
        return;
    if (high_water->needed_sweep != high_water->sweep) {
        high_water->earlier_time = high_water->time;
        high_water->earlier_as_of = high_water->as_of;
        high_water->earlier_needed_sweep = high_water->needed_sweep;
    }
    high_water->needed_sweep = high_water->sweep;
    text_replace(&high_water->snapshot, mark->snapshot);
    high_water->covered = version;
    high_water->time = mark->time;
    high_water->as_of = mark->as_of;
    effects->has_covered = true;
}

/* Transaction ids repeat on both sides of a promotion, so a snapshot says nothing about another lineage's tokens. */
static void take_lineage(struct high_water *high_water, const struct mark *mark)
{
    if (high_water->lineage && !text_equal(high_water->lineage, mark->lineage)) {
        text_replace(&high_water->snapshot, NULL);
        text_replace(&high_water->whole_snapshot, NULL);
    }
    text_replace(&high_water->lineage, mark->lineage);
    high_water->lineage_since = mark->lineage_since;
}

bool high_water_holds_link(const struct high_water *high_water, struct mark_link link)
{
    return high_water->version >= link.previous && high_water->records >= link.records;
}

void high_water_count_rows(struct high_water *high_water, const struct mark *mark, bool is_built)
{
    if (!mark->is_refilling) {
        high_water->rows_total = high_water->rows_done;
        return;
    }
    if (is_built && (high_water->is_between_refills || mark->resync_done == 0))
        high_water->rows_done = high_water->rows_total = 0;
    if (!high_water->rows_done && (!mark->resync_done || !high_water->rows_since || high_water->is_between_refills))
        high_water->rows_since = mark->sent;
    high_water->rows_done = greatest(high_water->rows_done, mark->resync_done);
    high_water->rows_total = greatest(high_water->rows_done, mark->resync_total);
}

void high_water_advance(struct high_water *high_water, const struct index_definition *definition,
                        struct described_types store_types, int64_t version, const struct mark *mark,
                        struct mark_effects *effects)
{
    AUTO_FREE char *mismatch = mismatch_of(definition, store_types, mark);

    bool was_outgrown = high_water->wider.count;
    forget_wider(high_water);
    if (!mismatch)
        mismatch = note_wider(high_water, definition, mark);
    effects->needs_maintenance |= high_water->wider.count && !was_outgrown;
    /* The build has kept old entries for records of the refill that has just ended, so the sweep would delete entries
     * of rows that exist. This happens only if the mark that announced the refill was lost. */
    bool has_spared_refill =
        mark->sweep > greatest(high_water->sweep, high_water->floor) && mark->sweep <= high_water->newest_keeping;
    bool has_missed_records = high_water->is_lost || has_spared_refill ||
                              (high_water->log ? high_water->log != mark->log : !high_water->has_history);

    /* Under a mismatch, records are being skipped, so they count as missed too. */
    if (has_missed_records || mismatch)
        high_water->floor = version;
    effects->needs_maintenance |= has_missed_records;
    high_water->version = version;
    high_water->log = mark->log;
    high_water->is_lost = false;
    high_water->records = high_water->unmarked = 0;
    high_water->sent = mark->sent;
    high_water->is_between_refills = !mark->is_refilling;
    take_lineage(high_water, mark);
    high_water->resync_done = mark->resync_done;
    high_water->resync_total = mark->resync_total;
    high_water->is_mismatched = mismatch != NULL;
    text_replace(&high_water->problem, mark->problem ? mark->problem : mismatch);

    /* A sweep deletes all that is older than a full refill, so it is safe only if the build has all of that refill. */
    bool is_usable = !mismatch && !awaits_columns(definition, mark) && mark->sweep > high_water->floor;
    take_left_out(high_water, definition, mark, is_usable && mark->snapshot);
    /* Only a covering mark says exactly which tenants a sweep must spare. */
    if (is_usable && (mark->snapshot || !high_water->left_out))
        take_coverage(high_water, version, mark, effects);
}
