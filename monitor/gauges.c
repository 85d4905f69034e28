#include "monitor/gauges.h"

#include "common/json.h"
#include "common/metrics.h"
#include "monitor/health.h"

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

static void write_if_known(struct gauge gauge, const json_t *figure, const char *const *labels)
{
    if (json_is_number(figure) || json_is_boolean(figure))
        write_number(gauge, json_is_true(figure) ? 1 : json_number_value(figure), labels);
}

/* One series for each of the assessment's sources, stores or indexes. */
static void write_each(struct gauge gauge, const json_t *things, const char *label, const char *member)
{
    each_member (name, thing, things)
        write_if_known(gauge, json_object_get(thing, member), LABELS(label, name));
}

static void write_problems(struct buffer *out, const json_t *problems)
{
    struct gauge gauge = declare(out, "outdex_problems", "The problems that this process sees, by kind.");

    for (size_t kind = 0; kind < PROBLEM_KINDS; kind++) {
        int count = 0;

        each_item (problem, problems)
            count += text_equal(member_text(problem, "kind"), problem_kind_names[kind]);
        write_number(gauge, count, LABELS("kind", problem_kind_names[kind]));
    }
}

static void write_lags(struct buffer *out, const json_t *indexes)
{
    struct gauge gauge =
        declare(out, "outdex_index_lag_seconds", "The age of the source time up to which an index is complete.");

    each_member (name, index, indexes)
        each_member (source, feed, json_object_get(index, "sources"))
            write_if_known(gauge, json_object_get(feed, "lag_seconds"), LABELS("index", name, "source", source));
}

static void write_states(struct buffer *out, const json_t *indexes)
{
    static const char *const states[] = {"building", "ready", "invalid"};
    struct gauge gauge = declare(out, "outdex_index_state", "1 for the state that an index is in, and 0 for the rest.");

    each_member (name, index, indexes)
        for (size_t i = 0; member_text(index, "state") && i < COUNT_OF(states); i++)
            write_number(gauge, text_equal(member_text(index, "state"), states[i]),
                         LABELS("index", name, "state", states[i]));
}

static void write_builds(struct buffer *out, const json_t *indexes)
{
    struct gauge gauge =
        declare(out, "outdex_index_build_ratio", "The share of the rows that a build or resync has read.");

    each_member (name, index, indexes) {
        const json_t *progress = json_object_get(index, "progress");

        if (member_integer(progress, "total"))
            write_number(gauge, (double)member_integer(progress, "done") / (double)member_integer(progress, "total"),
                         LABELS("index", name));
    }
}

void gauges_write(struct buffer *out, const json_t *health)
{
    const json_t *indexes = json_object_get(health, "indexes"), *sources = json_object_get(health, "sources");

    write_number(declare(out, "outdex_build_info", "Always 1, with the version as a label."), 1,
                 LABELS("version", OUTDEX_VERSION));
    write_if_known(declare(out, "outdex_healthy", "1 if this process sees no problem anywhere."),
                   json_object_get(health, "healthy"), NO_LABELS);
    write_problems(out, json_object_get(health, "problems"));
    write_lags(out, indexes);
    write_states(out, indexes);
    write_builds(out, indexes);
    write_each(declare(out, "outdex_dead_letters", "The records parked for an index."), indexes, "index",
               "dead_letters");
    write_each(declare(out, "outdex_outbox_pending", "The changes in a source's outbox."), sources, "source",
               "pending");
    write_each(declare(out, "outdex_source_relayed", "1 if some process relays the source."), sources, "source",
               "relayed");
    write_each(declare(out, "outdex_source_up", "1 if this process can read the source."), sources, "source",
               "reachable");
    write_each(declare(out, "outdex_store_up", "1 if this process can read the store."),
               json_object_get(health, "stores"), "store", "reachable");
    write_if_known(declare(out, "outdex_max_lag_seconds", "The setting max_lag."),
                   json_object_get(health, "max_lag_seconds"), NO_LABELS);
    write_if_known(declare(out, "outdex_max_outbox", "The setting max_outbox."), json_object_get(health, "max_outbox"),
                   NO_LABELS);
}
