/* What a high-water mark means for one copy. */
#include "common/clock.h"
#include "common/json.h"
#include "indexer/build.h"

static void set_integer(json_t *mark, const char *name, int64_t value)
{
    json_object_set_new(mark, name, json_integer(value));
}

static void carry(json_t *to, const char *name, const json_t *from, const char *from_name)
{
    json_t *value = json_object_get(from, from_name);

    if (value)
        json_object_set(to, name, value);
    else
        json_object_del(to, name);
}

/* Why the source's records no longer fit the copy, or NULL. */
static json_t *mismatch_of(const struct copy *copy, const json_t *body)
{
    if (!json_equal(json_object_get(body, "identity"), json_object_get(copy->definition, "identity")))
        return json_string("the table's identity has changed. Run `outdex apply`");
    each_item (input, json_object_get(copy->definition, "inputs")) {
        const char *name = member_text(input, "name");
        const char *type = member_text(json_object_get(body, "columns"), name);
        const char *fault = member_text(json_object_get(body, "faults"), name);

        if (fault)
            return json_string(fault);
        if (!type)
            return json_sprintf("column \"%s\" is not published. Run `outdex apply`", name);
        if (!text_equal(type, member_text(input, "type")))
            return json_sprintf("column \"%s\" has changed from %s to %s. Run `outdex apply` to rebuild the index",
                                name, member_text(input, "type"), type);
        if (!text_equal(member_text(json_object_get(body, "collations"), name), member_text(input, "source_collation")))
            return json_sprintf("column \"%s\" has another collation. Run `outdex apply` to rebuild the index", name);
    }
    return NULL;
}

static bool awaits_columns(const struct copy *copy, const json_t *body)
{
    for (size_t i = 0; i < copy->input_count; i++)
        if (list_has(json_object_get(body, "pending"), copy->inputs[i].name.data))
            return true;
    return false;
}

/* The floor is the version from which the lane has missed nothing. Only a resync begun after it completes the copy. */
static void settle_floor(struct copy *copy, struct high_water *high_water, const struct record *record)
{
    json_t *mark = high_water->mark;
    bool is_unbroken = json_object_get(mark, "log") ? member_integer(mark, "log") == member_integer(record->body, "log")
                                                    : high_water->has_history;

    if (!is_unbroken || member_flag(mark, "lost")) {
        set_integer(mark, "floor", record->version);
        copy->tally.needs_steward = true;
    }
    json_object_del(mark, "lost");
    carry(mark, "log", record->body, "log");
}

static void advance(struct copy *copy, json_t *mark, const json_t *body)
{
    int64_t sweep = greatest(member_integer(body, "sweep"), member_integer(mark, "sweep"));

    copy->tally.needs_steward |= sweep != member_integer(mark, "sweep");
    set_integer(mark, "sweep", sweep);
    if (!member_text(body, "snapshot"))
        return;
    /* The new snapshot counts only once its sweep has run. Until then the earlier time stands. */
    if (member_integer(mark, "needs") != sweep) {
        carry(mark, "earlier_time", mark, "time");
        carry(mark, "earlier_needs", mark, "needs");
    }
    set_integer(mark, "needs", sweep);
    carry(mark, "snapshot", body, "snapshot");
    carry(mark, "time", body, "time");
    copy->tally.has_covered = true;
}

static void time_changes(struct copy *copy, struct high_water *high_water, const json_t *body)
{
    struct tally *tally = &copy->tally;
    int64_t oldest = member_integer(body, "oldest_change");

    if (oldest > 0 && high_water->unmarked && copy->is_built) {
        tally->oldest_change = tally->timed_records ? least(tally->oldest_change, oldest) : oldest;
        tally->timed_records += high_water->unmarked;
    }
    high_water->unmarked = 0;
}

void mark_take(struct copy *copy, struct high_water *high_water, const struct record *record)
{
    json_t *mark = high_water->mark;
    const json_t *body = record->body;
    AUTO_JSON json_t *mismatch = mismatch_of(copy, body);

    high_water->version = record->version;
    high_water->is_mismatched = mismatch != NULL;
    json_object_set_new(mark, "mismatched", json_boolean(mismatch));
    carry(mark, "sent", body, "sent");
    carry(mark, "problem", body, "problem");
    carry(mark, "resync_done", body, "resync_done");
    carry(mark, "resync_total", body, "resync_total");
    if (mismatch && !member_text(mark, "problem"))
        json_object_set(mark, "problem", mismatch);
    settle_floor(copy, high_water, record);
    if (mismatch) /* records are being skipped */
        set_integer(mark, "floor", record->version);
    time_changes(copy, high_water, body);

    /* A sweep is safe only if the copy took in every record of that resync. */
    if (!mismatch && !awaits_columns(copy, body) && member_integer(body, "sweep") > member_integer(mark, "floor"))
        advance(copy, mark, body);
}

void lane_note_loss(const struct copy *copy, struct lane *lane, const char *cause)
{
    bool is_news = false;

    for (size_t i = 0; i < lane->source_count; i++) {
        is_news |= !member_flag(lane->sources[i].mark, "lost");
        json_object_set_new(lane->sources[i].mark, "lost", json_true());
    }
    lane->is_changed = true;
    if (is_news)
        log_warning(copy->subject, "partition %s of %s %s; it will be resynced", lane->name, copy->stream, cause);
}
