#include "indexer/indexer.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/metrics.h"
#include "common/pg/schema.h"
#include "indexer/build.h"
#include "indexer/maintenance.h"

enum {
    PARKING_LOG_MS = 10000,
    FAILURES_THAT_PERSIST = 5,
};

struct indexer {
    struct steward *steward;
    enum indexer_scope scope;
    struct pg *pg;
    struct copy *copies;
    size_t copy_count;
    int64_t generation;         /* of the copies */
    int64_t steward_generation; /* what the steward had seen when they were loaded */
    bool is_outdated;
    struct copy *failed;
};

#define each_copy(name, indexer) \
    for (struct copy *name = (indexer)->copies; name < (indexer)->copies + (indexer)->copy_count; name++)

static bool is_active(const struct copy *copy)
{
    return copy->is_in_scope && !copy->is_resting;
}

static bool reads(const struct copy *copy, const char *stream)
{
    return is_active(copy) && text_equal(copy->stream, stream);
}

static enum indexer_scope scope_of(const struct copy *copy)
{
    if (!member_text(copy->definition, "topic"))
        return INDEXER_DIRECT;
    return copy->is_built ? INDEXER_BUILT : INDEXER_BUILDING;
}

static void drop_copies(struct indexer *indexer)
{
    each_copy (copy, indexer)
        copy_finish(copy);
    free(indexer->copies);
}

bool indexer_reload(struct indexer *indexer, struct error *error)
{
    int64_t steward_saw = steward_generation(indexer->steward);
    AUTO_JSON json_t *store = pg_json(indexer->pg, error, "select outdex.indexer_state()");
    const json_t *states = json_object_get(store, "copies");

    if (!store)
        return false;
    struct copy *copies = allocate(json_array_size(states), sizeof *copies);
    each_item (state, states) {
        struct copy *fresh = &copies[state_at];

        copy_init(fresh, state, steward_store(indexer->steward)->name);
        fresh->is_in_scope = scope_of(fresh) == indexer->scope;
        each_copy (old, indexer)
            if (old->id == fresh->id)
                fresh->retry = old->retry;
        fresh->is_resting = !retry_is_due(&fresh->retry);
    }
    drop_copies(indexer);
    indexer->copies = copies;
    indexer->copy_count = json_array_size(states);
    indexer->generation = member_integer(store, "generation");
    indexer->steward_generation = steward_saw;
    indexer->is_outdated = false;
    indexer->failed = NULL;
    return true;
}

struct indexer *indexer_open(struct steward *steward, enum indexer_scope scope, struct error *error)
{
    struct indexer *indexer = allocate(1, sizeof *indexer);

    indexer->steward = steward;
    indexer->scope = scope;
    indexer->pg = schema_open(ROLE_STORE, steward_store(steward), "worker", error);
    if (indexer->pg && pg_reuse_plans(indexer->pg, error) && indexer_reload(indexer, error))
        return indexer;
    indexer_close(indexer);
    return NULL;
}

void indexer_close(struct indexer *indexer)
{
    if (!indexer)
        return;
    drop_copies(indexer);
    pg_close(indexer->pg);
    free(indexer);
}

bool indexer_is_outdated(const struct indexer *indexer)
{
    int64_t announced = steward_generation(indexer->steward);

    each_copy (copy, indexer)
        if (copy->is_in_scope && copy->is_resting && retry_is_due(&copy->retry))
            return true;
    return indexer->is_outdated || (announced != indexer->steward_generation && announced != indexer->generation);
}

static bool save_progress(struct indexer *indexer, bool is_durable, struct error *error)
{
    AUTO_JSON json_t *lanes = json_array();

    each_copy (copy, indexer)
        copy_export_progress(copy, lanes);
    AUTO_FREE char *text = json_text(lanes);
    AUTO_RESULT PGresult *generation =
        pg_query(indexer->pg, error, "select outdex.save_progress($1, $2)", text, PG_BOOLEAN(is_durable));

    indexer->is_outdated = generation && pg_integer(generation, 0, 0) != indexer->generation;
    return generation != NULL;
}

static bool write_copies(struct indexer *indexer, bool is_careful, struct error *error)
{
    indexer->failed = NULL;
    if (!pg_begin(indexer->pg, error))
        return false;
    each_copy (copy, indexer)
        if (is_active(copy) && !copy_write(copy, indexer->pg, is_careful, error)) {
            indexer->failed = copy;
            pg_rollback(indexer->pg);
            return false;
        }
    return true;
}

static void report(struct indexer *indexer, struct copy *copy)
{
    static const char *const reasons[SKIP_REASONS] = {"repeat", "superseded", "unknown_source", "other_columns"};
    const struct tally *tally = &copy->tally;
    const char *store = steward_store(indexer->steward)->name;

    metrics_add(METRIC_APPLIED, tally->applied, copy->index, store);
    metrics_add(METRIC_PARKED, tally->parked, copy->index, store);
    for (size_t reason = 0; reason < SKIP_REASONS; reason++)
        metrics_add(METRIC_SKIPPED, tally->skipped[reason], copy->index, reasons[reason]);
    metrics_observe(METRIC_CHANGE_TO_INDEX, (double)greatest(clock_wall_us() - tally->oldest_change, 0) / 1e6,
                    tally->timed_records, copy->index);
    if (tally->needs_steward || (tally->has_covered && !copy->is_built))
        steward_nudge(indexer->steward);
    if (tally->parked && clock_ms() - copy->parking_logged_at > PARKING_LOG_MS) {
        log_warning(copy->subject, "parked %" PRId64 " records (SQLSTATE %s); see `outdex dlq list`", tally->parked,
                    tally->parked_sqlstate);
        copy->parking_logged_at = clock_ms();
    }
    if ((copy->retry.failures || copy->is_troubled) && copy->change_count) {
        copy->is_troubled = false;
        retry_succeeded(&copy->retry, copy->subject);
        steward_note_trouble(indexer->pg, copy->id, "worker", NULL);
    }
}

bool indexer_apply(struct indexer *indexer, const struct arrival *arrivals, size_t count, struct error *error)
{
    /* What a log still holds is applied again after a crash, so only a mark that a reader may rely on must be safe. */
    bool is_durable = indexer->scope == INDEXER_DIRECT;

    each_copy (copy, indexer)
        if (is_active(copy)) {
            copy_admit(copy, arrivals, count);
            is_durable |= copy->tally.has_covered;
        }
    if (!write_copies(indexer, false, error) &&
        !(indexer->failed && copy_is_data_error(indexer->failed, error) && write_copies(indexer, true, error))) {
        /* A copy that was swapped or dropped under us is no fault. */
        error->transient |= error_is(error, "42P01");
        return false;
    }
    if (!save_progress(indexer, is_durable, error) || !pg_commit(indexer->pg, error)) {
        pg_rollback(indexer->pg);
        return false;
    }
    each_copy (copy, indexer)
        if (is_active(copy) && (copy->change_count || copy->tally.has_covered || copy->tally.needs_steward))
            report(indexer, copy);
    return true;
}

bool indexer_recover(struct indexer *indexer, struct error *error)
{
    struct copy *failed = indexer->failed;

    /* With no log, a batch that was fenced belongs to a relay that has been deposed. */
    if (pg_is_lost(indexer->pg) || (!failed && (!error->transient || indexer->scope == INDEXER_DIRECT)))
        return false;
    if (failed) {
        retry_failed(&failed->retry, failed->subject, error);
        if (indexer->scope == INDEXER_DIRECT)
            failed->retry.due = INT64_MAX;
        if (!error->transient || failed->retry.failures >= FAILURES_THAT_PERSIST)
            steward_note_trouble(indexer->pg, failed->id, "worker", error);
    }
    return indexer_reload(indexer, error);
}

size_t indexer_count(const struct indexer *indexer, bool resting)
{
    size_t count = 0;

    each_copy (copy, indexer)
        count += copy->is_in_scope && copy->is_resting == resting;
    return count;
}

void indexer_note_trouble(struct indexer *indexer, const char *stream, const struct error *cause)
{
    each_copy (copy, indexer)
        if (reads(copy, stream))
            steward_note_trouble(indexer->pg, copy->id, "worker", cause);
}

void indexer_versions(const struct indexer *indexer, const char *stream, const char *source, int64_t *lowest,
                      int64_t *highest)
{
    each_copy (copy, indexer) {
        const struct high_water *high_water =
            reads(copy, stream) ? lane_source(copy_lane(copy, NO_PARTITION, source), source) : NULL;

        if (high_water && high_water->version) {
            *lowest = least(*lowest, high_water->version);
            *highest = greatest(*highest, high_water->version);
        }
    }
}

json_t *indexer_topics(const struct indexer *indexer, bool only_in_scope)
{
    json_t *topics = json_array();

    each_copy (copy, indexer)
        if (scope_of(copy) != INDEXER_DIRECT && (copy->is_in_scope || !only_in_scope) &&
            !list_has(topics, copy->stream))
            json_array_append_new(topics, json_string(copy->stream));
    return topics;
}

int64_t indexer_position(const struct indexer *indexer, const char *topic, int partition)
{
    int64_t position = INT64_MAX;

    each_copy (copy, indexer) {
        const struct lane *lane = reads(copy, topic) ? copy_lane(copy, partition, NULL) : NULL;

        if (lane)
            position = least(position, greatest(lane->next_offset, 0));
    }
    return position == INT64_MAX ? -1 : position;
}

bool indexer_check_span(struct indexer *indexer, const char *topic, int partition, int64_t low, int64_t high,
                        struct error *error)
{
    bool is_any_moved = false;

    each_copy (copy, indexer) {
        struct lane *lane = reads(copy, topic) ? copy_lane(copy, partition, NULL) : NULL;

        if (!lane || (lane->next_offset >= low && lane->next_offset <= high))
            continue;
        if (lane->next_offset >= 0)
            lane_note_loss(copy, lane, "no longer holds the next record to read");
        lane->next_offset = lane->next_offset < 0 ? high : low;
        lane->is_changed = is_any_moved = true;
    }
    return !is_any_moved || save_progress(indexer, true, error);
}
