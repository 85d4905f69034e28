#include "monitor/file_drift.h"

#include <math.h>
#include <strings.h>

static const char apply_remedy[] = "See what would change with `outdex apply --dry-run`, then run `outdex apply`";
static const char leftover_remedy[] = "Put it back in the file, or remove it with `outdex apply --prune`";
static const char other_file_remedy[] =
    "Give every daemon the file that was applied. One whose file is changed in place needs no restart";

/* Whether a name in the file, which may be quoted or in another case, could resolve to `resolved`. */
static bool may_name(const char *written, const char *resolved)
{
    AUTO_BUFFER struct buffer plain = {0};

    for (const char *at = written; *at; at++)
        if (*at != '"' || (at > written && at[1] == '"' && at++))
            buffer_append(&plain, at, 1);
    return plain.data && resolved && strcasecmp(plain.data, resolved) == 0;
}

static bool same_key(const struct index_config *written, const struct index_definition *applied)
{
    for (size_t i = 0; i < written->key.count && i < applied->key.count; i++)
        if (!may_name(written->key.items[i].name, applied->key.items[i].name) ||
            written->key.items[i].is_descending != applied->key.items[i].is_descending)
            return false;
    return written->key.count == applied->key.count;
}

static bool same_compute(const struct index_config *written, const struct index_definition *applied)
{
    for (size_t i = 0; i < written->compute.count && i < applied->compute.count; i++)
        if (!may_name(written->compute.items[i].name, applied->compute.items[i].name) ||
            !text_equal(written->compute.items[i].sql, applied->compute.items[i].sql))
            return false;
    return written->compute.count == applied->compute.count;
}

static bool includes_all_named(const struct index_config *written, const struct index_definition *applied)
{
    each_name (included, written->include) {
        bool is_held = false;

        each_name (column, applied->columns)
            is_held = is_held || may_name(included, column);
        if (!is_held)
            return false;
    }
    return true;
}

/* Returns the name of a setting that differs, or NULL. */
static const char *differing_setting(const struct index_config *written, const struct index_definition *applied)
{
    if (!same_key(written, applied))
        return "key";
    if (!same_compute(written, applied))
        return "compute";
    if (!includes_all_named(written, applied))
        return "include";
    if (!text_equal(written->where, applied->where))
        return "where";
    if (written->is_unique != applied->is_unique)
        return "unique";
    return written->hash_partitions == applied->hash_partitions ? NULL : "hash_partitions";
}

static void compare_index(struct health_report *report, const struct index_config *written, struct readings readings)
{
    struct problem problem = {PROBLEM_NOT_APPLIED, "index", written->name, .remedy = apply_remedy,
                              .is_never_merged = true};

    if (!health_report_find_index(report, written->name))
        health_report_add_index(report, written->name, written->stores);
    each_name (name, written->stores) {
        const struct reading *store = readings_find(readings, ROLE_STORE, name);
        const struct index_reading *applied = reading_find_index(store, written->name);
        const char *setting = applied ? differing_setting(written, &applied->definition) : NULL;

        if (applied && !setting &&
            !(text_equal(written->export.to, applied->export.target) &&
              text_equal(written->export.table, applied->export.table)))
            setting = "export";
        if (setting) {
            health_report_add_problem(report, problem, NULL, "has another `%s` in the file than was applied", setting);
            return;
        }
        if (!applied && (!store || reading_is_current(store)))
            health_report_add_problem(report, problem, NULL, "is in the file, but not in store %s", name);
    }
}

static void find_leftovers(struct health_report *report, const struct index_health *applied)
{
    struct problem problem = {PROBLEM_NOT_APPLIED, "index", applied->name, .remedy = leftover_remedy,
                              .is_never_merged = true};

    if (!config_index(report->config, applied->name)) {
        health_report_add_problem(report, problem, NULL, "was applied, but is not in the file");
        return;
    }
    problem.is_never_merged = false;
    each (lag, applied->lags)
        if (!config_source(report->config, lag->source)) {
            problem.merge_key = lag->source;
            problem.remedy = isnan(lag->seconds) ? other_file_remedy : leftover_remedy;
            health_report_add_problem(report, problem, NULL, "is fed by source %s, which is not in the file",
                                      lag->source);
        }
    problem.remedy = other_file_remedy;
    each_name (store, applied->stores)
        if (!config_store(report->config, store)) {
            problem.merge_key = store;
            health_report_add_problem(report, problem, NULL, "is kept in store %s, which is not in the file", store);
        }
}

/* A daemon has no reading of a source that was added to its file, since it restarts only once that is applied. */
static void find_new_sources(struct health_report *report, struct readings readings)
{
    for (size_t i = 0; i < report->config->source_count; i++) {
        const char *name = report->config->sources[i].name;

        if (!readings_find(readings, ROLE_SOURCE, name))
            health_report_add_problem(report,
                                      (struct problem){PROBLEM_NOT_APPLIED, "source", name, .remedy = apply_remedy},
                                      NULL, "is not set up as the file says");
    }
}

void file_drift_find(struct health_report *report, struct readings readings)
{
    find_new_sources(report, readings);
    each (applied, report->indexes)
        find_leftovers(report, applied);
    each (written, report->config->indexes)
        compare_index(report, written, readings);
}
