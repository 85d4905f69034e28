#include "monitor/gauges.h"

#include "common/metrics.h"

#include <math.h>

struct gauge {
    struct buffer *out;
    const char *name;
};

#define LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define NO_LABELS ((const char *const[]){NULL})

static struct gauge declare(struct buffer *out, const char *name, const char *help)
{
    buffer_printf(out, "# HELP %s %s\n# TYPE %s gauge\n", name, help, name);
    return (struct gauge){out, name};
}

/* `labels` is name, value, ..., NULL. */
static void write_number(struct gauge gauge, double value, const char *const *labels)
{
    buffer_printf(gauge.out, "%s", gauge.name);
    for (size_t i = 0; labels[i]; i += 2) {
        buffer_append(gauge.out, i ? "," : "{", 1);
        metrics_write_label(gauge.out, labels[i], labels[i + 1]);
    }
    buffer_printf(gauge.out, "%s %.15g\n", labels[0] ? "}" : "", value);
}

static void write_if_known(struct gauge gauge, enum tristate value, const char *const *labels)
{
    if (value != TRISTATE_UNKNOWN)
        write_number(gauge, value == TRISTATE_YES, labels);
}

static void write_problems(struct buffer *out, const struct health_report *report)
{
    struct gauge gauge = declare(out, "outdex_problems", "The problems that this process sees, by kind.");

    for (enum problem_kind kind = 0; kind < PROBLEM_KINDS; kind++) {
        int count = 0;

        each (problem, report->problems)
            count += problem->kind == kind;
        write_number(gauge, count, LABELS("kind", problem_kind_names[kind]));
    }
}

static void write_indexes(struct buffer *out, const struct health_report *report)
{
    struct gauge gauge =
        declare(out, "outdex_index_lag_seconds", "The age of the source time up to which an index is complete.");
    each (index, report->indexes)
        each (lag, index->lags)
            if (!isnan(lag->seconds))
                write_number(gauge, lag->seconds, LABELS("index", index->name, "source", lag->source));

    gauge = declare(out, "outdex_index_state", "1 for the state that an index is in, and 0 for the rest.");
    each (index, report->indexes)
        for (enum index_state state = INDEX_BUILDING; index->state != INDEX_UNKNOWN && state < INDEX_STATES; state++)
            write_number(gauge, index->state == state, LABELS("index", index->name, "state", index_state_names[state]));

    gauge = declare(out, "outdex_index_build_ratio", "The share of the rows that a build or a full refill has read.");
    each (index, report->indexes)
        if (index->progress.total)
            write_number(gauge, (double)index->progress.done / (double)index->progress.total,
                         LABELS("index", index->name));

    gauge = declare(out, "outdex_dead_letters", "The records parked for an index.");
    each (index, report->indexes)
        if (index->dead_letters >= 0)
            write_number(gauge, (double)index->dead_letters, LABELS("index", index->name));

    gauge = declare(out, "outdex_duplicate_keys", "The keys of a unique index that several rows share.");
    each (index, report->indexes)
        if (index->duplicate_keys >= 0)
            write_number(gauge, (double)index->duplicate_keys, LABELS("index", index->name));
}

static void write_audits(struct buffer *out, const struct health_report *report)
{
    struct gauge gauge =
        declare(out, "outdex_audit_completed_timestamp_seconds", "When an index was last proved exact, or built.");
    each (index, report->indexes)
        if (index->audit.completed_at > 0)
            write_number(gauge, index->audit.completed_at, LABELS("index", index->name));

    gauge = declare(out, "outdex_audit_unmended_rows", "The source rows whose entries a repair has left wrong.");
    each (index, report->indexes)
        if (index->audit.is_known)
            write_number(gauge, (double)index->audit.unmended, LABELS("index", index->name));

    gauge = declare(out, "outdex_audit_overdue", "1 if an index has not been proved exact for two periods.");
    each (index, report->indexes)
        if (index->audit.is_known)
            write_number(gauge, index->is_audit_overdue, LABELS("index", index->name));
}

static void write_exports(struct buffer *out, const struct health_report *report)
{
    struct gauge gauge =
        declare(out, "outdex_export_lag_seconds", "The age of the oldest change to an index that its export lacks.");
    each (index, report->indexes)
        if (index->export.target && !isnan(index->export.lag_seconds))
            write_number(gauge, index->export.lag_seconds,
                         LABELS("index", index->name, "export", index->export.target));

    gauge = declare(out, "outdex_export_pending", "The entities that an export has yet to send.");
    each (index, report->indexes)
        if (index->export.target && !isnan(index->export.lag_seconds))
            write_number(gauge, (double)index->export.unsent,
                         LABELS("index", index->name, "export", index->export.target));
}

static void write_databases(struct buffer *out, const struct health_report *report)
{
    struct gauge gauge = declare(out, "outdex_outbox_pending", "The changes in a source's outbox.");
    each (source, report->sources)
        if (source->pending >= 0)
            write_number(gauge, (double)source->pending, LABELS("source", source->name));

    gauge = declare(out, "outdex_slot_held_bytes", "The WAL that a source keeps for its replication slot.");
    each (source, report->sources)
        if (source->slot)
            write_number(gauge, (double)source->slot->held_bytes, LABELS("source", source->name));

    gauge =
        declare(out, "outdex_slot_alarm_bytes", "The WAL that a replication slot may hold before that is a problem.");
    each (source, report->sources)
        if (source->slot)
            write_number(gauge, (double)source->slot->alarm_bytes, LABELS("source", source->name));

    gauge = declare(out, "outdex_source_relayed", "1 if some process relays the source.");
    each (source, report->sources)
        write_if_known(gauge, source->relayed, LABELS("source", source->name));

    gauge = declare(out, "outdex_source_up", "1 if this process can read the source.");
    each (source, report->sources)
        write_if_known(gauge, source->reachable, LABELS("source", source->name));

    gauge = declare(out, "outdex_store_up", "1 if this process can read the store.");
    each (store, report->stores)
        write_if_known(gauge, store->reachable, LABELS("store", store->name));
}

void gauges_write(struct buffer *out, const struct health_report *report)
{
    write_number(declare(out, "outdex_build_info", "Always 1, with the version as a label."), 1,
                 LABELS("version", OUTDEX_VERSION));
    write_if_known(declare(out, "outdex_healthy", "1 if this process sees no problem anywhere."), report->healthy,
                   NO_LABELS);
    write_problems(out, report);
    write_indexes(out, report);
    write_audits(out, report);
    write_exports(out, report);
    write_databases(out, report);
    write_number(declare(out, "outdex_max_lag_seconds", "The setting max_lag."),
                 (double)report->config->max_lag_ms / 1000, NO_LABELS);
    write_number(declare(out, "outdex_max_outbox", "The setting max_outbox."), (double)report->config->max_outbox,
                 NO_LABELS);
}
