#include "monitor/effects.h"

#include <math.h>

static bool is_about(const struct problem *problem, const char *subject)
{
    return text_equal(problem->subject, subject);
}

static bool is_fed_by(const struct index_health *index, const char *source)
{
    each (lag, index->lags)
        if (text_equal(lag->source, source))
            return true;
    return false;
}

static bool touches(const struct problem *problem, const struct index_health *index)
{
    if (is_about(problem, "index"))
        return text_equal(problem->name, index->name);
    if (is_about(problem, "store"))
        return names_have(index->stores, problem->name);
    return is_fed_by(index, problem->name) && (!problem->table || text_equal(problem->table, index->table));
}

/* Whether `effect` is a symptom of `cause`. */
static bool explains(const struct health_report *report, const struct problem *cause, const struct problem *effect)
{
    if (!cause->stops_work || !effect->source ||
        (is_about(cause, "source") && !text_equal(cause->name, effect->source)))
        return false;
    if (is_about(effect, "index"))
        return touches(cause, health_report_find_index(report, effect->name));
    if (is_about(cause, "source"))
        return !cause->table || effect->kind != PROBLEM_NO_RELAY;
    /* With no broker, the relay itself waits for the stores. */
    return !report->config->kafka && (is_about(cause, "store") || effect->kind != PROBLEM_NO_RELAY);
}

/* Problems of databases are alike only if they say so with a merge key. */
static bool are_alike(const struct problem *one, const struct problem *other)
{
    if (one->kind != other->kind || !text_equal(one->subject, other->subject) || one->is_never_merged ||
        !text_equal(one->remedy, other->remedy) || !text_equal(one->merge_key, other->merge_key))
        return false;
    return is_about(one, "index") ? one->is_catching_up || text_equal(one->source, other->source)
                                  : one->merge_key != NULL;
}

static struct problem *find_cause(struct health_report *report, const struct problem *problem)
{
    struct problem *first = report->problems.items;

    for (struct problem *earlier = first; earlier < problem; earlier++)
        if (explains(report, earlier, problem))
            return earlier->cause ? first + (earlier->cause - first) : earlier;
    for (struct problem *earlier = first; earlier < problem; earlier++)
        if (!earlier->cause && are_alike(earlier, problem))
            return earlier;
    return NULL;
}

static void find_affected(struct health_report *report, struct problem *problem)
{
    each (index, report->indexes) {
        if (!touches(problem, index))
            continue;
        list_add(problem->affects, index->name);
        if ((problem->stops_work || problem->kind == PROBLEM_STALLED) && !problem->is_catching_up &&
            (index->progress.total || index->is_rebuilding || index->state == INDEX_BUILDING)) {
            index->is_halted = true;
            index->progress.per_second = index->progress.seconds_left = NAN;
        }
    }
}

/* The report lists causes before their effects. */
void effects_trace(struct health_report *report)
{
    each (problem, report->problems) {
        struct problem *cause = find_cause(report, problem);

        find_affected(report, problem);
        problem->cause = cause;
        if (!cause)
            continue;
        /* A symptom has no remedy of its own. */
        free((char *)problem->remedy);
        problem->remedy = text_copy(cause->remedy);
        problem->is_catching_up = cause->is_catching_up;
        if (cause->kind == problem->kind)
            each_name (index, problem->affects)
                names_include(&cause->affects, index);
    }
}
