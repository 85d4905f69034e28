#include "monitor/reading.h"

#include <math.h>

#include "common/clock.h"

const char *const index_state_names[INDEX_STATES] = {
    [INDEX_BUILDING] = "building", [INDEX_READY] = "ready", [INDEX_INVALID] = "invalid"};

struct readings readings_of(const struct config *config)
{
    struct readings readings = {0};

    for (size_t i = 0; i < config->source_count; i++)
        list_add(readings, (struct reading){ROLE_SOURCE, &config->sources[i], .source.pending = -1});
    for (size_t i = 0; i < config->store_count; i++)
        list_add(readings, (struct reading){ROLE_STORE, .endpoint = &config->stores[i]});
    return readings;
}

void readings_finish(struct readings *readings)
{
    each (reading, *readings)
        reading_finish(reading);
    free(readings->items);
}

const struct reading *readings_find(struct readings readings, enum role role, const char *name)
{
    each (reading, readings)
        if (reading->role == role && text_equal(reading->endpoint->name, name))
            return reading;
    return NULL;
}

static struct slot_reading decode_slot(const json_t *json)
{
    return (struct slot_reading){member_text(json, "name"),          member_flag(json, "is_used"),
                                 member_flag(json, "is_lost"),       member_integer(json, "held_bytes"),
                                 member_integer(json, "most_bytes"), member_integer(json, "alarm_bytes")};
}

static enum relay_news decode_news(const char *kind)
{
    static const char *const kinds[RELAY_NEWS_KINDS] = {[RELAY_HAS_RESUMED] = "resumed",
                                                        [RELAY_MEETS_LOCK] = "lock",
                                                        [RELAY_LACKS_BROKER] = "broker",
                                                        [RELAY_FAILS] = "other"};

    for (enum relay_news news = RELAY_HAS_RESUMED; news < RELAY_NEWS_KINDS; news++)
        if (text_equal(kind, kinds[news]))
            return news;
    return RELAY_IS_QUIET;
}

static struct source_reading decode_source(const json_t *status, const json_t *counts)
{
    const json_t *relayed = json_object_get(status, "relayed"), *pending = json_object_get(counts, "pending");
    struct source_reading source = {.now = member_integer(status, "now"),
                                    .is_between_relays = member_flag(status, "is_restarted"),
                                    .news = decode_news(member_text(json_object_get(status, "relay"), "kind")),
                                    .relay_error = member_text(json_object_get(status, "relay"), "explanation"),
                                    .former_slot = member_text(status, "former_slot"),
                                    .locked_tables = names_decode(json_object_get(status, "locked_tables")),
                                    .has_tables = member_flag(status, "has_tables"),
                                    .slot = decode_slot(json_object_get(status, "slot")),
                                    .pending = json_is_integer(pending) ? json_integer_value(pending) : -1,
                                    .pending_is_estimate = member_flag(counts, "is_estimate")};

    if (json_is_boolean(relayed))
        source.relayed = json_is_true(relayed) ? TRISTATE_YES : TRISTATE_NO;
    each_item (group, json_object_get(status, "tenant_problems"))
        list_add(source.tenant_problems,
                 (struct tenant_problem){member_text(group, "table"), member_text(group, "explanation"),
                                         names_decode(json_object_get(group, "tenants")),
                                         member_integer(group, "count"), member_flag(group, "is_locked")});
    return source;
}

static struct audit_reading decode_audit(const json_t *json)
{
    return (struct audit_reading){json_is_object(json),
                                  json_number_value(json_object_get(json, "completed_at")),
                                  json_number_value(json_object_get(json, "age_seconds")),
                                  member_integer(json, "mended"),
                                  member_integer(json, "unmended"),
                                  member_integer(json, "found_rows"),
                                  json_number_value(json_object_get(json, "found_at")),
                                  json_number_value(json_object_get(json, "found_age_seconds"))};
}

static double number_or_nan(const json_t *json)
{
    return json_is_number(json) ? json_number_value(json) : NAN;
}

static struct build_progress decode_progress(const json_t *json)
{
    int64_t done = member_integer(json, "done");

    return (struct build_progress){done, greatest(member_integer(json, "total"), done), member_text(json, "unit"),
                                   number_or_nan(json_object_get(json, "per_second")),
                                   number_or_nan(json_object_get(json, "seconds_left"))};
}

static struct index_reading decode_index(const char *name, const json_t *json)
{
    const json_t *stall = json_object_get(json, "stall"), *duplicates = json_object_get(json, "duplicate_keys");
    struct index_reading index = {.name = name,
                                  .table = member_text(json, "table"),
                                  .topic = member_text(json, "topic"),
                                  .invalid_because = member_text(json, "problem"),
                                  .recent_error = member_text(json, "recent_error"),
                                  .is_locked = member_flag(json, "is_locked"),
                                  .idle_seconds = number_or_nan(json_object_get(json, "idle_seconds")),
                                  .is_rebuilding = member_flag(json, "rebuilding"),
                                  .definition = index_definition_decode(json_object_get(json, "definition")),
                                  .duplicate_keys = json_is_integer(duplicates) ? json_integer_value(duplicates) : -1,
                                  .audit = decode_audit(json_object_get(json, "audit")),
                                  .export = export_status_decode(json_object_get(json, "export")),
                                  .progress = decode_progress(json_object_get(json, "build")),
                                  .stalled_seconds = json_number_value(json_object_get(stall, "seconds")),
                                  .stalled_source = member_text(stall, "source")};

    for (enum index_state state = INDEX_BUILDING; state < INDEX_STATES; state++)
        if (text_equal(member_text(json, "state"), index_state_names[state]))
            index.state = state;
    each_member (source, time, json_object_get(json, "complete_to"))
        list_add(index.complete_to, (struct complete_to){source, json_integer_value(time)});
    return index;
}

void reading_decode(struct reading *reading, json_t *status, json_t *counts, json_t *waits)
{
    reading->waits = json_incref(waits);
    reading->blockers = blockers_decode(waits);
    reading->status = json_incref(status);
    reading->counts = json_incref(counts);
    if (reading->role == ROLE_SOURCE) {
        reading->source = decode_source(status, counts);
        return;
    }
    reading->store.has_worker = member_flag(status, "has_worker");
    each_member (name, index, json_object_get(status, "indexes"))
        list_add(reading->store.indexes, decode_index(name, index));
    each_item (letters, counts)
        list_add(reading->store.dead_letters,
                 (struct dead_letter_count){member_text(letters, "index"), member_text(letters, "sqlstate"),
                                            member_integer(letters, "record_limit"), member_integer(letters, "count")});
}

void reading_finish(struct reading *reading)
{
    each (index, reading->store.indexes) {
        index_definition_finish(&index->definition);
        free(index->complete_to.items);
    }
    each (group, reading->source.tenant_problems)
        names_finish(&group->tenants);
    names_finish(&reading->source.locked_tables);
    free(reading->source.tenant_problems.items);
    free(reading->store.indexes.items);
    free(reading->store.dead_letters.items);
    peer_view_finish(&reading->view);
    json_decref(reading->status);
    json_decref(reading->counts);
    json_decref(reading->waits);
    free(reading->blockers.items);
}

const struct index_reading *reading_find_index(const struct reading *store, const char *name)
{
    if (store)
        each (index, store->store.indexes)
            if (text_equal(index->name, name))
                return index;
    return NULL;
}

const struct blocker *reading_find_blocker(const struct reading *reading, enum blocker_reason reason, const char *name)
{
    each (blocker, reading->blockers)
        if (blocker->reason == reason && text_equal(blocker->name, name))
            return blocker;
    return NULL;
}
