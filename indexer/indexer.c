#include "indexer/indexer.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/metrics.h"
#include "common/pg/bisect.h"
#include "common/pg/schema.h"
#include "indexer/new_rows.h"
#include "indexer/shares.h"
#include "indexer/small_batch.h"
#include "indexer/source_types.h"
#include "indexer/streams.h"

enum {
    PARKING_LOG_MS = 10000,
    FAILURES_THAT_PERSIST = 5,
};

struct indexer {
    struct maintenance *maintenance;
    enum indexer_scope scope;
    struct pg *pg;
    struct targets targets;
    int64_t generation;        /* of the builds */
    int64_t polled_generation; /* the generation that maintenance had last polled when they were loaded */
    bool is_outdated;
    struct target *failed;
};

static bool is_active(const struct target *target)
{
    return target->is_in_scope && !target->is_paused;
}

static bool reads(const struct target *target, const char *stream)
{
    return is_active(target) && text_equal(target->build.stream, stream);
}

static enum indexer_scope scope_of(const struct build *build)
{
    if (!build->is_replayable)
        return INDEXER_DIRECT;
    return build->is_built ? INDEXER_BUILT : INDEXER_BUILDING;
}

static void drop_targets(struct indexer *indexer)
{
    each (target, indexer->targets) {
        build_finish(&target->build);
        free(target->subject);
        free(target->admission.changes.items);
    }
    free(indexer->targets.items);
}

static bool forget_plans(const struct indexer *indexer, struct error *error)
{
    spares_forget_plans(maintenance_spares(indexer->maintenance));
    return pg_forget_plans(indexer->pg, error);
}

bool indexer_reload(struct indexer *indexer, struct error *error)
{
    struct indexer fresh = {indexer->maintenance, indexer->scope, indexer->pg,
                            .polled_generation = maintenance_generation(indexer->maintenance)};
    AUTO_JSON json_t *store = pg_json(indexer->pg, error, "select outdex.builds_to_write() from outdex.check_whole()");

    if (!store)
        return false;
    fresh.generation = member_integer(store, "generation");
    each_item (state, json_object_get(store, "builds")) {
        struct target *target = list_add(fresh.targets, (struct target){.build = build_decode(state)});

        target->subject =
            text_format("index %s in store %s", target->build.index, maintenance_store(indexer->maintenance)->name);
        target->is_in_scope = scope_of(&target->build) == indexer->scope;
        each (old, indexer->targets)
            if (old->build.id == target->build.id)
                target->retry = old->retry;
        target->is_paused = !retry_is_due(&target->retry);
    }
    drop_targets(indexer);
    *indexer = fresh;
    each (target, indexer->targets)
        if (target->build.types.count) /* They may have changed since the last batch. */
            return forget_plans(indexer, error);
    return true;
}

struct indexer *indexer_open(struct maintenance *maintenance, enum indexer_scope scope, struct error *error)
{
    struct indexer *indexer = allocate(1, sizeof *indexer);

    *indexer = (struct indexer){maintenance, scope, .pg = open_for_writing(maintenance_store(maintenance), error)};
    if (indexer->pg && indexer_reload(indexer, error))
        return indexer;
    indexer_close(indexer);
    return NULL;
}

void indexer_close(struct indexer *indexer)
{
    if (!indexer)
        return;
    drop_targets(indexer);
    pg_close(indexer->pg);
    free(indexer);
}

bool indexer_is_outdated(const struct indexer *indexer)
{
    int64_t polled = maintenance_generation(indexer->maintenance);

    each (target, indexer->targets)
        if (target->is_in_scope && target->is_paused && retry_is_due(&target->retry))
            return true;
    return indexer->is_outdated || (polled != indexer->polled_generation && polled != indexer->generation);
}

static void log_losses(const struct target *target)
{
    each (lane, target->build.lanes) {
        if (lane->loss)
            log_warning(target->subject, "partition %s of %s %s; it will be refilled", lane->name, target->build.stream,
                        lane->loss);
        lane->loss = NULL;
    }
}

#define SAVE_PROGRESS "select outdex.save_progress($1, $2) from " SCHEMA_VERSION_CHECK

/* The first parameter of SAVE_PROGRESS. The caller frees it. */
static char *encode_progress(const struct indexer *indexer)
{
    AUTO_JSON json_t *lanes = json_array();

    each (target, indexer->targets) {
        log_losses(target);
        lanes_encode_changed(target->build.lanes, target->build.id, lanes);
    }
    return json_text(lanes);
}

static void note_saved(struct indexer *indexer, int64_t generation)
{
    each (target, indexer->targets)
        lanes_advance(target->build.lanes, true);
    indexer->is_outdated = generation != indexer->generation;
}

static bool save_progress(struct indexer *indexer, bool is_durable, struct error *error)
{
    AUTO_FREE char *lanes = encode_progress(indexer);
    int64_t generation = 0;

    if (!pg_number(indexer->pg, &generation, error, SAVE_PROGRESS, lanes, PG_BOOLEAN(is_durable)))
        return false;
    note_saved(indexer, generation);
    return true;
}

static bool write_all(struct indexer *indexer, bool should_bisect, struct error *error)
{
    indexer->failed = NULL;
    each (target, indexer->targets)
        if (target_left(target) && !write_changes(&target->build, indexer->pg, target_changes(target),
                                                  target_left(target), should_bisect, &target->counts, error)) {
            indexer->failed = target;
            return false;
        }
    return true;
}

static bool commit_in_steps(struct indexer *indexer, bool should_bisect, bool is_durable, struct error *error)
{
    struct pg *pg = indexer->pg;

    if (pg_begin(pg, error) && write_all(indexer, should_bisect, error) && save_progress(indexer, is_durable, error) &&
        pg_commit(pg, error))
        return true;
    pg_rollback(pg);
    return false;
}

/* Commits the progress, and all changes that no share has committed. */
static bool commit_rest(struct indexer *indexer, bool is_durable, struct error *error)
{
    if (pg_is_pooled(indexer->pg) || !batch_is_small(indexer->targets))
        return commit_in_steps(indexer, false, is_durable, error);
    AUTO_FREE char *lanes = encode_progress(indexer);
    int64_t generation = 0;
    enum small_outcome outcome =
        small_batch_commit(indexer->targets, indexer->pg, PG_STATEMENT(SAVE_PROGRESS, lanes, PG_BOOLEAN(is_durable)),
                           &generation, &indexer->failed, error);

    if (outcome == SMALL_COMMITTED)
        note_saved(indexer, generation);
    return outcome == SMALL_REFUSED_AT_COMMIT ? commit_in_steps(indexer, false, is_durable, error)
                                              : outcome == SMALL_COMMITTED;
}

static bool commit_batch(struct indexer *indexer, bool is_durable, struct error *error)
{
    each (target, indexer->targets)
        if (!flag_new_rows(&target->build, indexer->pg, target->admission.changes.items,
                           target->admission.changes.count, error)) {
            indexer->failed = target;
            return false;
        }
    if (!shares_write_ahead(indexer->targets, indexer->pg, maintenance_spares(indexer->maintenance)))
        return commit_in_steps(indexer, true, is_durable, error);
    return commit_rest(indexer, is_durable, error) ||
           (indexer->failed && error_may_be_rows_fault(error) && commit_in_steps(indexer, true, is_durable, error));
}

static void count_batch(const struct target *target, const char *store)
{
    static const char *const reasons[SKIP_REASONS] = {"repeat", "superseded", "unknown_source", "other_columns"};
    const struct admission *admission = &target->admission;
    const char *index = target->build.index;
    int64_t superseded = target->counts_ahead.superseded + target->counts.superseded;

    metrics_add(METRIC_APPLIED, target->counts_ahead.applied + target->counts.applied, index, store);
    metrics_add(METRIC_PARKED, target->counts.parked, index, store);
    for (size_t reason = 0; reason < SKIP_REASONS; reason++)
        metrics_add(METRIC_SKIPPED, admission->skipped[reason] + (reason == SKIP_SUPERSEDED ? superseded : 0), index,
                    reasons[reason]);
    metrics_observe(METRIC_CHANGE_TO_INDEX, (double)greatest(clock_wall_us() - admission->oldest_change, 0) / 1e6,
                    admission->timed_records, index);
}

static void report_batch(struct indexer *indexer, struct target *target)
{
    const struct admission *admission = &target->admission;

    if (!admission->changes.count && !admission->marks.has_covered && !admission->marks.needs_maintenance)
        return;
    count_batch(target, maintenance_store(indexer->maintenance)->name);
    if (admission->marks.needs_maintenance || (admission->marks.has_covered && !target->build.is_built))
        maintenance_wake(indexer->maintenance);
    if (target->counts.parked && clock_ms() - target->parking_logged_at > PARKING_LOG_MS) {
        log_warning(target->subject, "parked %" PRId64 " records (SQLSTATE %s); see `outdex dlq list`",
                    target->counts.parked, target->counts.parked_sqlstate);
        target->parking_logged_at = clock_ms();
    }
    if ((target->retry.failures || target->build.has_stored_error) && admission->changes.count) {
        target->build.has_stored_error = false;
        retry_succeeded(&target->retry, target->subject);
        store_build_error(indexer->pg, target->build.id, STAGE_WORKER, NULL);
    }
}

/* Nothing tells us when a type or a function is altered in the store. So a build that has composite, enum or range
 * types, or whose SQL uses a user's definitions, asks for their descriptions before each batch. */
static bool refresh_types(const struct indexer *indexer, struct build *build, struct error *error)
{
    if (!build->types.count)
        return true;
    AUTO_JSON json_t *types = pg_json(indexer->pg, error, "select outdex.input_types($1)", PG_INTEGER(build->id));

    if (!types || (!json_equal(types, build->types_json) && !forget_plans(indexer, error)))
        return false;
    build_take_types(build, types);
    return true;
}

static bool admit_all(struct indexer *indexer, const struct arrival *arrivals, size_t count, struct error *error)
{
    __attribute__((cleanup(streams_finish))) struct streams streams = streams_of(arrivals, count);

    each (target, indexer->targets) {
        const struct stream_arrivals *own = is_active(target) ? streams_find(&streams, target->build.stream) : NULL;

        free(target->admission.changes.items);
        target->admission = (struct admission){0};
        target->written = 0;
        target->counts_ahead = target->counts = (struct write_counts){0};
        if (!own)
            continue;
        if (!refresh_types(indexer, &target->build, error) ||
            !source_types_compare(&target->build, indexer->pg, own->items, own->count, error))
            return false;
        target->admission = admit_batch(&target->build, own->items, own->count);
    }
    return true;
}

bool indexer_apply(struct indexer *indexer, const struct arrival *arrivals, size_t count, struct error *error)
{
    /* If the store loses a commit in a crash, a topic is simply read again from the stored offset. So with Kafka, a
     * commit has to be synchronous only if it has a mark that a reader may rely on. */
    bool is_durable = indexer->scope == INDEXER_DIRECT;

    indexer->failed = NULL;
    if (!admit_all(indexer, arrivals, count, error))
        return false;
    each (target, indexer->targets)
        is_durable |= target->admission.marks.has_covered;
    if (!commit_batch(indexer, is_durable, error)) {
        error->transient |= error_is(error, "42P01"); /* The table may just have been swapped or dropped. */
        if (error_is(error, "42P01"))
            maintenance_wake(indexer->maintenance);
        return false;
    }
    each (target, indexer->targets)
        if (is_active(target))
            report_batch(indexer, target);
    return true;
}

bool indexer_recover(struct indexer *indexer, struct error *error)
{
    struct target *failed = indexer->failed;

    /* With no broker, a batch that failed on its progress comes from a relay that has lost its lease, so it must not be
     * tried again. */
    if (pg_is_lost(indexer->pg) || (!failed && (!error->transient || indexer->scope == INDEXER_DIRECT)))
        return false;
    if (failed) {
        retry_failed(&failed->retry, failed->subject, error);
        if (indexer->scope == INDEXER_DIRECT)
            failed->retry.due = INT64_MAX;
        if (!error->transient || pg_is_lock_conflict(error) || failed->retry.failures >= FAILURES_THAT_PERSIST)
            store_build_error(indexer->pg, failed->build.id, STAGE_WORKER, error);
    }
    return indexer_reload(indexer, error);
}

size_t indexer_count(const struct indexer *indexer, bool paused)
{
    size_t count = 0;

    each (target, indexer->targets)
        count += target->is_in_scope && target->is_paused == paused;
    return count;
}

void indexer_store_error(struct indexer *indexer, const char *stream, const struct error *cause)
{
    each (target, indexer->targets)
        if (reads(target, stream))
            store_build_error(indexer->pg, target->build.id, STAGE_WORKER, cause);
}

void indexer_versions(const struct indexer *indexer, const char *stream, const char *source, int64_t *lowest,
                      int64_t *highest)
{
    each (target, indexer->targets) {
        const struct high_water *high_water =
            reads(target, stream) ? lane_source(lanes_find(target->build.lanes, LANE_OF_SOURCE, source), source) : NULL;

        if (high_water && high_water->version) {
            *lowest = least(*lowest, high_water->version);
            *highest = greatest(*highest, high_water->version);
        }
    }
}

struct names indexer_streams(const struct indexer *indexer, bool only_in_scope)
{
    struct names streams = {0};

    each (target, indexer->targets)
        if (target->build.is_replayable && (target->is_in_scope || !only_in_scope))
            names_include(&streams, target->build.stream);
    return streams;
}

bool indexer_visit_positions(struct indexer *indexer, const char *stream, int lane, position_visitor *visit,
                             void *context, struct error *error)
{
    bool is_any_changed = false;

    each (target, indexer->targets) {
        struct lane *found = reads(target, stream) ? lanes_find(target->build.lanes, lane, NULL) : NULL;

        if (!found)
            continue;
        struct position before = found->position;
        const char *loss = visit(context, &found->position);
        if (loss)
            lane_note_loss(found, loss);
        found->is_changed |= memcmp(&before, &found->position, sizeof before) != 0;
        is_any_changed |= found->is_changed;
        if (loss) /* Its table may be idle, and then the source must be asked for a mark. */
            maintenance_wake(indexer->maintenance);
    }
    return !is_any_changed || save_progress(indexer, true, error);
}
