#include "monitor/health.h"

#include "common/clock.h"
#include "monitor/database_problems.h"
#include "monitor/effects.h"
#include "monitor/file_drift.h"
#include "monitor/index_problems.h"
#include "monitor/probe.h"

#include <math.h>

static enum tristate is_reachable(const struct reading *reading)
{
    if (!reading->status && !reading->failure.kind)
        return TRISTATE_UNKNOWN;
    return reading->failure.kind == ERROR_SERVER ? TRISTATE_NO : TRISTATE_YES;
}

static struct source_health assess_source(const struct reading *reading)
{
    return (struct source_health){reading->endpoint->name,
                                  is_reachable(reading),
                                  reading_is_current(reading) ? reading->source.relayed : TRISTATE_UNKNOWN,
                                  reading->source.pending,
                                  reading->source.pending_is_estimate,
                                  reading_is_current(reading) && reading->source.slot.name ? &reading->source.slot
                                                                                           : NULL};
}

/* The time on the source's clock at `moment`, which is on clock_ms(). Our own clock is used only if the source has
 * never answered. */
static int64_t source_time_at(const struct reading *source, int64_t moment)
{
    if (!source || !source->status)
        return clock_wall_us() + (moment - clock_ms()) * 1000;
    return source->source.now + (moment - source->read_at) * 1000;
}

/* How many seconds one store was behind a source when the store was last read, or NAN. If the store's next reading is
 * overdue, the lag keeps growing from then on. */
static double lag_in_store(const struct reading *store, const char *name, const char *source, struct readings readings,
                           int64_t interval_ms)
{
    const struct index_reading *index = reading_find_index(store, name);

    if (!index)
        return NAN;
    int64_t moment = greatest(store->read_at, clock_ms() - interval_ms);
    each (complete, index->complete_to)
        if (complete->time && text_equal(complete->source, source)) {
            int64_t now = source_time_at(readings_find(readings, ROLE_SOURCE, source), moment);
            int64_t milliseconds = greatest(now - complete->time, 0) / 1000;

            return (double)milliseconds / 1000;
        }
    return NAN;
}

/* Unlike fmax(), this gives NAN if either lag is not known. */
static double greater_lag(double one, double other)
{
    return isnan(one) || isnan(other) ? NAN : fmax(one, other);
}

static void add_lags(struct index_health *index, const struct index_reading *first, struct readings readings,
                     int64_t interval_ms)
{
    index->lag_seconds = first->complete_to.count ? 0 : NAN;
    each (complete, first->complete_to) {
        double lag = index->stores.count ? 0 : NAN;

        each_name (store, index->stores)
            lag = greater_lag(lag, lag_in_store(readings_find(readings, ROLE_STORE, store), index->name,
                                                complete->source, readings, interval_ms));
        list_add(index->lags, (struct source_lag){complete->source, lag});
        index->lag_seconds = greater_lag(index->lag_seconds, lag);
    }
}

/* An index's state is the worst of its states in all its stores. If a store cannot be read, the state is unknown,
 * unless another store reports `invalid`. */
static void add_state(struct index_health *index, struct readings readings)
{
    bool is_invalid = false, is_building = false, is_known = true, has_yet_to_begin = false;

    each_name (name, index->stores) {
        const struct reading *store = readings_find(readings, ROLE_STORE, name);
        const struct index_reading *part = reading_find_index(store, index->name);

        if (!part || !reading_is_current(store)) {
            is_known = false;
            continue;
        }
        is_invalid = is_invalid || part->state == INDEX_INVALID;
        is_building = is_building || part->state == INDEX_BUILDING;
        index->is_rebuilding = index->is_rebuilding || part->is_rebuilding;
        if (part->progress.total && (!index->progress.total || part->progress.done < index->progress.done))
            index->progress = part->progress;
        has_yet_to_begin = has_yet_to_begin || (!part->progress.total && part->stalled_source);
    }
    /* Show no progress until every store has begun. Otherwise the figure would drop when the last store begins. */
    if (has_yet_to_begin)
        index->progress = (struct build_progress){0, index->progress.total, index->progress.unit, NAN, NAN};
    if (is_invalid)
        index->state = INDEX_INVALID;
    else if (is_known)
        index->state = is_building ? INDEX_BUILDING : INDEX_READY;
}

static void count_dead_letters(struct index_health *index, const struct dead_letter_count *letters)
{
    index->dead_letters += letters->count;
    each (cause, index->dead_letters_by_cause)
        if (text_equal(cause->sqlstate, letters->sqlstate) && cause->record_limit == letters->record_limit) {
            cause->count += letters->count;
            return;
        }
    list_add(index->dead_letters_by_cause, *letters);
}

/* The count stays unknown unless every store of the index has been counted. */
static void add_dead_letters(struct index_health *index, struct readings readings)
{
    index->dead_letters = 0;
    each_name (name, index->stores) {
        const struct reading *store = readings_find(readings, ROLE_STORE, name);

        if (!store || !store->counts) {
            index->dead_letters = -1;
            index->dead_letters_by_cause.count = 0;
            return;
        }
        each (letters, store->store.dead_letters)
            if (text_equal(letters->index, index->name))
                count_dead_letters(index, letters);
    }
}

/* Equal keys are in the same store, so the stores' counts add up. A store that cannot be read counts with its last
 * answer. */
static void add_duplicates(struct index_health *index, struct readings readings)
{
    each_name (name, index->stores) {
        const struct index_reading *part = reading_find_index(readings_find(readings, ROLE_STORE, name), index->name);

        if (part && part->duplicate_keys >= 0)
            index->duplicate_keys = greatest(index->duplicate_keys, 0) + part->duplicate_keys;
    }
}

/* The audit's record is in the index's first store. A pass may run late, so it is overdue only after two periods. */
static void add_audit(struct index_health *index, int64_t period_ms, struct readings readings)
{
    const struct reading *store =
        index->stores.count ? readings_find(readings, ROLE_STORE, index->stores.items[0]) : NULL;
    const struct index_reading *part = reading_find_index(store, index->name);

    if (!store || !part || !part->audit.is_known)
        return;
    index->audit = part->audit;
    index->audit.age_seconds += (double)(clock_ms() - store->read_at) / 1000;
    index->audit.found_age_seconds += (double)(clock_ms() - store->read_at) / 1000;
    index->is_audit_overdue = period_ms && index->audit.age_seconds * 1000 > 2 * (double)period_ms;
}

static void add_export(struct index_health *index, struct readings readings)
{
    double lag = 0;

    each_name (name, index->stores) {
        const struct reading *store = readings_find(readings, ROLE_STORE, name);
        const struct index_reading *part = reading_find_index(store, index->name);

        if (part && name == index->stores.items[0])
            index->export = part->export;
        lag = greater_lag(lag, part && reading_is_current(store) ? round(part->export.lag_seconds * 1000) / 1000 : NAN);
    }
    index->export.lag_seconds = lag;
}

/* `first` is the index's reading from the first store that has it. That reading lists its stores and its sources. */
static void add_index(struct health_report *report, const struct index_reading *first, struct readings readings)
{
    struct index_health *index = health_report_add_index(report, first->name, first->definition.stores);

    index->topic = first->topic;
    index->table = first->table;
    add_state(index, readings);
    add_lags(index, first, readings, probe_interval_ms(report->config));
    add_dead_letters(index, readings);
    add_duplicates(index, readings);
    add_export(index, readings);
    add_audit(index, report->config->audit_ms, readings);
}

struct health_report health_assess(const struct config *config, struct readings readings)
{
    struct health_report report = {.config = config, .healthy = TRISTATE_YES};

    each (reading, readings) {
        if (is_reachable(reading) == TRISTATE_UNKNOWN)
            report.healthy = TRISTATE_UNKNOWN;
        if (reading->role == ROLE_SOURCE)
            list_add(report.sources, assess_source(reading));
        else
            list_add(report.stores, (struct store_health){reading->endpoint->name, is_reachable(reading)});
        each (index, reading->store.indexes)
            if (!health_report_find_index(&report, index->name))
                add_index(&report, index, readings);
    }
    database_problems_find(&report, readings);
    index_problems_find(&report, readings);
    file_drift_find(&report, readings);
    effects_trace(&report);
    return report;
}
