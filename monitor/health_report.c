#include "monitor/health_report.h"

#include <math.h>
#include <stdarg.h>

const char *const problem_kind_names[PROBLEM_KINDS] = {
    [PROBLEM_UNREACHABLE] = "unreachable",
    [PROBLEM_NOT_APPLIED] = "not_applied",
    [PROBLEM_NO_RELAY] = "no_relay",
    [PROBLEM_OUTBOX] = "outbox",
    [PROBLEM_INVALID] = "invalid",
    [PROBLEM_DRIFT] = "drift",
    [PROBLEM_DUPLICATES] = "duplicates",
    [PROBLEM_TROUBLE] = "trouble",
    [PROBLEM_STALLED] = "stalled",
    [PROBLEM_LAG] = "lag",
    [PROBLEM_DEAD_LETTERS] = "dead_letters",
    [PROBLEM_COPY] = "copy",
    [PROBLEM_TENANT] = "tenant",
    [PROBLEM_SLOT] = "slot",
    [PROBLEM_EXPORT] = "export",
    [PROBLEM_BROKER] = "broker",
    [PROBLEM_LOCK] = "lock",
};

static void problems_finish(struct problems *problems)
{
    each (problem, *problems) {
        free((char *)problem->remedy);
        free(problem->message);
        free(problem->detail);
        free(problem->affects.items);
    }
    free(problems->items);
}

void health_report_finish(struct health_report *report)
{
    problems_finish(&report->problems);
    problems_finish(&report->notices);
    each (index, report->indexes) {
        free(index->lags.items);
        free(index->dead_letters_by_cause.items);
    }
    free(report->indexes.items);
    free(report->sources.items);
    free(report->stores.items);
}

const struct index_health *health_report_find_index(const struct health_report *report, const char *name)
{
    each (index, report->indexes)
        if (text_equal(index->name, name))
            return index;
    return NULL;
}

struct index_health *health_report_add_index(struct health_report *report, const char *name, struct names stores)
{
    return list_add(report->indexes, (struct index_health){name, .stores = stores, .lag_seconds = NAN,
                                                           .dead_letters = -1, .duplicate_keys = -1});
}

/* libpq writes some messages in the locale's encoding. If the text is not UTF-8, only its ASCII is kept. */
static char *as_utf8(const char *text)
{
    AUTO_JSON json_t *valid = json_string(text);
    char *result = text_copy(text);

    for (char *at = result; !valid && at && *at; at++)
        if (*at & 0x80)
            *at = '?';
    return result;
}

static void add_to(struct problems *problems, struct problem problem, const char *predicate)
{
    problem.message = text_format("%s %s %s", problem.subject, problem.name, predicate);
    problem.remedy = text_copy(problem.is_catching_up ? "" : problem.remedy);
    list_add(*problems, problem);
}

void health_report_add_problem(struct health_report *report, struct problem problem, const char *detail,
                               const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    AUTO_JSON json_t *predicate = json_vsprintf(format, arguments);
    va_end(arguments);

    problem.detail = as_utf8(detail);
    add_to(&report->problems, problem, json_string_value(predicate));
    report->healthy = TRISTATE_NO;
}

void health_report_add_notice(struct health_report *report, struct problem notice, const char *text)
{
    add_to(&report->notices, notice, text);
}

void health_report_add_blocker(struct health_report *report, struct problem problem, bool is_notice, const char *what,
                               const struct blocker *blocker)
{
    AUTO_FREE char *holder = blocker_text(blocker), *remedy = blocker_remedy(blocker);
    AUTO_FREE char *text = text_format("%s %s", what, holder);

    problem.remedy = remedy;
    if (is_notice)
        health_report_add_notice(report, problem, text);
    else
        health_report_add_problem(report, problem, NULL, "%s", text);
}

bool health_report_is_catching_up(const struct health_report *report)
{
    each (problem, report->problems)
        if (!problem->is_catching_up)
            return false;
    return report->problems.count > 0;
}

bool health_report_is_late(const struct health_report *report, const struct index_health *index)
{
    each (lag, index->lags)
        if (lag->seconds * 1000 > (double)report->config->max_lag_ms)
            return true;
    return false;
}

char *health_names_text(struct names names, size_t count)
{
    struct buffer text = {0};
    size_t listed = names.count < HEALTH_MOST_NAMES ? names.count : HEALTH_MOST_NAMES;

    for (size_t i = 0; i < listed; i++)
        buffer_printf(&text, "%s%s", i ? ", " : "", names.items[i]);
    if (count > listed)
        buffer_printf(&text, " and %zu more", count - listed);
    return text.data;
}

char *health_size_text(int64_t bytes)
{
    double mebibytes = (double)bytes / (1 << 20);

    return mebibytes < 1024 ? text_format("%.0f MiB", mebibytes) : text_format("%.1f GiB", mebibytes / 1024);
}
