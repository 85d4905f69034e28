/* The one assessment behind `outdex status`, the gauges and the status page. docs/monitoring.md gives its form. */
#pragma once

#include "monitor/probe.h"

enum problem_kind {
    PROBLEM_UNREACHABLE,
    PROBLEM_NOT_APPLIED,
    PROBLEM_NO_RELAY,
    PROBLEM_OUTBOX,
    PROBLEM_INVALID,
    PROBLEM_TROUBLE,
    PROBLEM_STALLED,
    PROBLEM_LAG,
    PROBLEM_DEAD_LETTERS,
    PROBLEM_KINDS,
};

extern const char *const problem_kind_names[PROBLEM_KINDS];

/* For json_dumps(): so that 0.1 is not written as 0.10000000000000001. */
#define HEALTH_JSON_FORM (JSON_COMPACT | JSON_REAL_PRECISION(15))

/* `readings` has one for each of the file's databases, in the order of probe_of(). Waits for nothing. */
json_t *health_assess(const struct config *config, const struct reading *readings);

/* Adds to an assessment the ways in which the file's indexes differ from those applied. This is not for a daemon,
 * which follows what was applied whatever its own file says. */
void health_compare_file(json_t *health, const struct config *config, const struct reading *readings);

/* Removes the text that servers wrote, which may quote a row or a connection string. */
void health_redact(json_t *health);

/* Such as "0.4 s", "12 min" or "3.5 h". The caller frees it. */
char *health_duration_text(double seconds);
