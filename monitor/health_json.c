#include "monitor/health_json.h"

#include "common/explanation.h"
#include "monitor/causes.h"

#include <math.h>

json_t *health_json_seconds(double seconds)
{
    return isnan(seconds) ? json_null() : json_real(seconds);
}

json_t *health_json_count(int64_t count)
{
    return count < 0 ? json_null() : json_integer(count);
}

static json_t *encode_tristate(enum tristate value)
{
    return value == TRISTATE_UNKNOWN ? json_null() : json_boolean(value == TRISTATE_YES);
}

static json_t *encode_finding(const struct audit_reading *audit)
{
    if (!audit->found_rows)
        return json_null();
    return json_pack("{sf sf sI sb}", "found_at", audit->found_at, "age_seconds", audit->found_age_seconds, "rows",
                     (json_int_t)audit->found_rows, "open", audit_has_open_finding(audit));
}

static json_t *encode_audit(const struct index_health *index)
{
    const struct audit_reading *audit = &index->audit;
    bool is_proved = audit->completed_at > 0;

    return json_pack("{so so so so sb so}", "completed_at", health_json_seconds(is_proved ? audit->completed_at : NAN),
                     "age_seconds", health_json_seconds(is_proved ? audit->age_seconds : NAN), "mended",
                     health_json_count(audit->is_known ? audit->mended : -1), "unmended",
                     health_json_count(audit->is_known ? audit->unmended : -1), "overdue", index->is_audit_overdue,
                     "last_finding", encode_finding(audit));
}

static json_t *encode_progress(struct build_progress progress)
{
    if (!progress.total)
        return json_null();
    return json_pack("{sI sI ss? so so}", "done", (json_int_t)progress.done, "total", (json_int_t)progress.total,
                     "unit", progress.unit, "per_second", health_json_seconds(progress.per_second), "seconds_left",
                     health_json_seconds(progress.seconds_left));
}

static json_t *encode_slot(const struct slot_reading *slot)
{
    if (!slot)
        return json_null();
    return json_pack("{ss sI so sb}", "name", slot->name, "held_bytes", (json_int_t)slot->held_bytes, "limit_bytes",
                     health_json_count(slot->most_bytes ? slot->most_bytes : -1), "lost", slot->is_lost);
}

static json_t *encode_export(const struct export_status *export)
{
    AUTO_FREE char *error = explanation_sentences(export->error);

    if (!export->target)
        return json_null();
    return json_pack(
        "{ss ss ss so sI so ss?}", "to", export->target, "table", export->table, "state",
        export->is_built ? "ready" : "building", "lag_seconds", health_json_seconds(export->lag_seconds), "pending",
        (json_int_t) export->unsent, "progress",
        encode_progress((struct build_progress){export->total - export->unsent, export->total, "entities", NAN, NAN}),
        "error", error);
}

static json_t *encode_cause(const struct dead_letter_count *letters)
{
    AUTO_FREE char *cause = cause_text(letters->sqlstate, letters->record_limit);

    return json_pack("{ss sI ss ss}", "sqlstate", letters->sqlstate, "count", (json_int_t)letters->count, "cause",
                     cause, "remedy", cause_remedy(letters->sqlstate, letters->record_limit));
}

static json_t *encode_problem(const struct health_report *report, const struct problem *problem, bool with_detail)
{
    return json_pack("{ss ss ss ss* ss sb so so* so*}", "kind", problem_kind_names[problem->kind], problem->subject,
                     problem->name, "message", problem->message, "detail", with_detail ? problem->detail : NULL,
                     "remedy", problem->remedy, "catching_up", problem->is_catching_up, "affects",
                     names_encode(problem->affects), "follows_from",
                     problem->cause ? json_integer(problem->cause - report->problems.items) : NULL, "tenants",
                     problem->tenants ? names_encode(problem->tenants->tenants) : NULL);
}

static json_t *encode_index(const struct index_health *index)
{
    json_t *sources = json_object(), *counts = json_object(), *causes = json_array();

    each (lag, index->lags)
        json_object_set_new(sources, lag->source, json_pack("{so}", "lag_seconds", health_json_seconds(lag->seconds)));
    each (letters, index->dead_letters_by_cause) {
        json_object_set_new(counts, letters->sqlstate,
                            json_integer(member_integer(counts, letters->sqlstate) + letters->count));
        json_array_append_new(causes, encode_cause(letters));
    }
    return json_pack("{ss? so ss? ss? so so sb sb so so so so so so so}", "state", index_state_names[index->state],
                     "lag_seconds", health_json_seconds(index->lag_seconds), "topic", index->topic, "table",
                     index->table, "sources", sources, "stores", names_encode(index->stores), "rebuilding",
                     index->is_rebuilding, "halted", index->is_halted, "progress", encode_progress(index->progress),
                     "dead_letters", health_json_count(index->dead_letters), "dead_letters_by_sqlstate", counts,
                     "dead_letter_causes", causes, "duplicate_keys", health_json_count(index->duplicate_keys), "audit",
                     encode_audit(index), "export", encode_export(&index->export));
}

json_t *health_json(const struct health_report *report, bool with_details)
{
    json_t *problems = json_array(), *indexes = json_object(), *sources = json_object(), *stores = json_object();
    json_t *notices = json_array();

    each (notice, report->notices)
        json_array_append_new(notices, encode_problem(report, notice, with_details));

    each (problem, report->problems)
        json_array_append_new(problems, encode_problem(report, problem, with_details));
    each (index, report->indexes)
        json_object_set_new(indexes, index->name, encode_index(index));
    each (source, report->sources)
        json_object_set_new(sources, source->name,
                            json_pack("{so so so sb so}", "reachable", encode_tristate(source->reachable), "relayed",
                                      encode_tristate(source->relayed), "pending", health_json_count(source->pending),
                                      "pending_is_estimate", source->pending_is_estimate, "slot",
                                      encode_slot(source->slot)));
    each (store, report->stores)
        json_object_set_new(stores, store->name, json_pack("{so}", "reachable", encode_tristate(store->reachable)));
    return json_pack("{so sb so so so so so sf sI so}", "healthy", encode_tristate(report->healthy), "catching_up",
                     health_report_is_catching_up(report), "problems", problems, "notices", notices, "indexes", indexes,
                     "sources", sources, "stores", stores, "max_lag_seconds", (double)report->config->max_lag_ms / 1000,
                     "max_outbox", (json_int_t)report->config->max_outbox, "audit_seconds",
                     health_json_seconds(report->config->audit_ms ? (double)report->config->audit_ms / 1000 : NAN));
}
