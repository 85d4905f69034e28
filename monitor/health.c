/* Turns the readings into figures. Whatever cannot be known is null. */
#include "monitor/health_private.h"

#include "common/clock.h"

#include <math.h>

static json_t *copy_or_null(const json_t *object, const char *name)
{
    const json_t *value = json_object_get(object, name);

    return value ? json_deep_copy(value) : json_null();
}

static json_t *describe_reach(const struct reading *reading)
{
    if (!reading->report && !reading->failure.kind)
        return json_null();
    return json_boolean(reading->failure.kind != ERROR_SERVER);
}

static json_t *describe_source(const struct reading *reading)
{
    const json_t *report = reading_is_current(reading) ? reading->report : NULL;

    return json_pack("{s:o, s:o, s:o, s:b}", "reachable", describe_reach(reading), "relayed",
                     copy_or_null(report, "relayed"), "pending", copy_or_null(reading->counts, "pending"),
                     "pending_is_estimate", member_flag(reading->counts, "is_estimate"));
}

/* What a source's clock showed at a moment on clock_ms. Ours stands in only if the source has never answered. */
static int64_t source_time_at(const struct reading *source, int64_t moment)
{
    if (!source || !source->report)
        return clock_wall_us() + (moment - clock_ms()) * 1000;
    return member_integer(source->report, "now") + (moment - source->read_at) * 1000;
}

/* The age of a mark when the store was read. Once the next reading is overdue, it grows with the time. */
static double lag_of(int64_t complete_to, const struct reading *source, const struct reading *store)
{
    int64_t moment = greatest(store->read_at, clock_ms() - PROBE_INTERVAL_MS);
    int64_t milliseconds = greatest(source_time_at(source, moment) - complete_to, 0) / 1000;

    return (double)milliseconds / 1000;
}

/* The greatest over the index's stores, or NAN. */
static double lag_behind(const char *source, const char *name, const json_t *stores, const struct config *config,
                         const struct reading *readings)
{
    double lag = NAN;

    each_item (store_name, stores) {
        const struct reading *store = store_reading(config, readings, json_string_value(store_name));
        const json_t *held = store ? json_object_get(store->report, name) : NULL;
        int64_t complete_to = member_integer(json_object_get(held, "complete_to"), source);

        if (!complete_to)
            return NAN;
        lag = fmax(lag, lag_of(complete_to, source_reading(config, readings, source), store));
    }
    return lag;
}

static json_t *seconds_or_null(double seconds)
{
    return isnan(seconds) ? json_null() : json_real(seconds);
}

static void add_lags(json_t *index, const char *name, const json_t *held, const struct config *config,
                     const struct reading *readings)
{
    double worst = NAN;
    bool is_known = true;

    each_member (source, time, json_object_get(held, "complete_to")) {
        double lag = lag_behind(source, name, json_object_get(index, "stores"), config, readings);

        json_object_set_new(json_object_get(index, "sources"), source,
                            json_pack("{s:o}", "lag_seconds", seconds_or_null(lag)));
        worst = fmax(worst, lag);
        is_known = is_known && !isnan(lag);
    }
    json_object_set_new(index, "lag_seconds", seconds_or_null(is_known ? worst : NAN));
}

/* An index is as well as its worst store, and one that cannot be read may be that. */
static void add_state(json_t *index, const char *name, const struct config *config, const struct reading *readings)
{
    bool is_invalid = false, is_building = false, is_known = true;

    each_item (store_name, json_object_get(index, "stores")) {
        const struct reading *store = store_reading(config, readings, json_string_value(store_name));
        const json_t *held = store && reading_is_current(store) ? json_object_get(store->report, name) : NULL;
        const json_t *build = json_object_get(held, "build");

        is_known = is_known && held;
        is_invalid = is_invalid || text_equal(member_text(held, "state"), "invalid");
        is_building = is_building || text_equal(member_text(held, "state"), "building");
        if (member_flag(held, "rebuilding"))
            json_object_set_new(index, "rebuilding", json_true());
        if (member_integer(build, "total") > 0)
            json_object_set_new(
                index, "progress",
                json_pack("{s:I, s:I}", "done", (json_int_t)member_integer(build, "done"), "total",
                          (json_int_t)greatest(member_integer(build, "total"), member_integer(build, "done"))));
    }
    if (is_invalid)
        json_object_set_new(index, "state", json_string("invalid"));
    else if (is_known)
        json_object_set_new(index, "state", json_string(is_building ? "building" : "ready"));
}

static void add_dead_letters(json_t *index, const char *name, const struct config *config,
                             const struct reading *readings)
{
    AUTO_JSON json_t *causes = json_object();
    int64_t total = 0;

    each_item (store_name, json_object_get(index, "stores")) {
        const struct reading *store = store_reading(config, readings, json_string_value(store_name));

        if (!store || !store->counts)
            return;
        each_member (sqlstate, count, json_object_get(store->counts, name)) {
            json_object_set_new(causes, sqlstate,
                                json_integer(member_integer(causes, sqlstate) + json_integer_value(count)));
            total += json_integer_value(count);
        }
    }
    json_object_set_new(index, "dead_letters", json_integer(total));
    json_object_set(index, "dead_letters_by_sqlstate", causes);
}

json_t *health_unknown_index(const json_t *stores)
{
    return json_pack("{s:n, s:n, s:n, s:n, s:{}, s:o, s:b, s:n, s:n, s:{}}", "state", "lag_seconds", "topic", "table",
                     "sources", "stores", json_deep_copy(stores), "rebuilding", false, "progress", "dead_letters",
                     "dead_letters_by_sqlstate");
}

/* `held` is the index as one of its stores reports it. */
static json_t *describe_index(const char *name, const json_t *held, const struct config *config,
                              const struct reading *readings)
{
    json_t *index = health_unknown_index(json_object_get(json_object_get(held, "definition"), "stores"));

    json_object_set_new(index, "topic", copy_or_null(held, "topic"));
    json_object_set_new(index, "table", copy_or_null(held, "table"));
    add_state(index, name, config, readings);
    add_lags(index, name, held, config, readings);
    add_dead_letters(index, name, config, readings);
    return index;
}

json_t *health_assess(const struct config *config, const struct reading *readings)
{
    json_t *sources = json_object(), *stores = json_object(), *indexes = json_object();

    for (size_t i = 0; i < config->source_count; i++)
        json_object_set_new(sources, config->sources[i].name, describe_source(&readings[i]));
    for (size_t i = 0; i < config->store_count; i++) {
        const struct reading *store = &readings[config->source_count + i];

        json_object_set_new(stores, config->stores[i].name, json_pack("{s:o}", "reachable", describe_reach(store)));
        each_member (name, held, store->report)
            if (!json_object_get(indexes, name))
                json_object_set_new(indexes, name, describe_index(name, held, config, readings));
    }
    json_t *health = json_pack("{s:b, s:[], s:o, s:o, s:o, s:f, s:I}", "healthy", true, "problems", "indexes", indexes,
                               "sources", sources, "stores", stores, "max_lag_seconds",
                               (double)config->max_lag_ms / 1000, "max_outbox", (json_int_t)config->max_outbox);
    health_find_problems(health, config, readings);
    return health;
}

void health_redact(json_t *health)
{
    each_item (problem, json_object_get(health, "problems"))
        json_object_del(problem, "detail");
}

char *health_duration_text(double seconds)
{
    if (seconds < 120)
        return text_format("%.*f s", seconds < 10, seconds);
    if (seconds < 2 * 3600)
        return text_format("%.0f min", seconds / 60);
    return text_format("%.1f h", seconds / 3600);
}
