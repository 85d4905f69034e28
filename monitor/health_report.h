/* The health report, from which `outdex status`, the gauges and the status page are all made. docs/monitoring.md
 * documents its JSON form. It borrows from the config and from the readings, so it must not outlive them. */
#pragma once

#include "monitor/reading.h"

enum problem_kind {
    PROBLEM_UNREACHABLE,
    PROBLEM_NOT_APPLIED,
    PROBLEM_COPY,
    PROBLEM_BROKER,
    PROBLEM_LOCK,
    PROBLEM_NO_RELAY,
    PROBLEM_OUTBOX,
    PROBLEM_SLOT,
    PROBLEM_TENANT,
    PROBLEM_INVALID,
    PROBLEM_DRIFT,
    PROBLEM_DUPLICATES,
    PROBLEM_TROUBLE,
    PROBLEM_STALLED,
    PROBLEM_LAG,
    PROBLEM_EXPORT,
    PROBLEM_DEAD_LETTERS,
    PROBLEM_KINDS,
};

extern const char *const problem_kind_names[PROBLEM_KINDS];

struct problem {
    enum problem_kind kind;
    const char *subject, *name; /* what it concerns, such as "index" and "by_town" */
    const char *remedy;         /* the report keeps a copy */
    const char *table;          /* a source's problem concerns only the indexes of this table; may be NULL */
    const char *source;         /* if this may be a symptom: the source whose changes are not getting through */
    bool stops_work;            /* the indexes that it concerns get no changes, so it explains their symptoms */
    bool is_catching_up;        /* its cause is over, and it needs no remedy */

    const char *merge_key; /* problems are shown as one only if this and the remedy are equal; may be NULL */
    const struct tenant_problem *tenants; /* or NULL */
    bool is_never_merged;                 /* its message has details that merging would lose */
    char *message;
    char *detail;                /* a server's error message, or NULL */
    const struct problem *cause; /* the problem that causes this or that it was merged into, or NULL */
    struct names affects;        /* index names, including those of the problems that it causes */
};

struct problems {
    struct problem *items;
    size_t count;
};

struct source_health {
    const char *name;
    enum tristate reachable, relayed;
    int64_t pending; /* negative if it is not known */
    bool pending_is_estimate;
    const struct slot_reading *slot; /* NULL if it has none, or that is not known */
};

struct store_health {
    const char *name;
    enum tristate reachable;
};

struct source_lag {
    const char *source;
    double seconds; /* NAN if it is not known */
};

/* An index over all of its stores. */
struct index_health {
    const char *name, *table, *topic; /* the last two may be NULL */
    struct names stores;
    enum index_state state;
    bool is_rebuilding;
    bool is_halted;                 /* a problem has stopped its build or its refill */
    struct build_progress progress; /* in its slowest store */
    double lag_seconds;             /* the greatest of `lags`, or NAN if any is not known */
    LIST_OF(struct source_lag) lags;
    int64_t dead_letters; /* negative if they are not known */
    LIST_OF(struct dead_letter_count) dead_letters_by_cause;
    int64_t duplicate_keys; /* negative if the index is not unique, or they are not known */
    struct audit_reading audit;
    bool is_audit_overdue;
    struct export_status export; /* from its first store, with the greatest lag of all stores or NAN */
};

struct health_report {
    const struct config *config;
    enum tristate healthy; /* unknown if there is no problem so far, but a database has not been probed yet */
    struct problems problems;
    struct problems notices; /* what an operator may want to know, though nothing is unhealthy because of it */
    LIST_OF(struct index_health) indexes;
    LIST_OF(struct source_health) sources;
    LIST_OF(struct store_health) stores;
};

void health_report_finish(struct health_report *report);

/* Returns NULL if the report has no index of that name. */
const struct index_health *health_report_find_index(const struct health_report *report, const char *name);
/* Adds an index whose figures are all unknown. */
struct index_health *health_report_add_index(struct health_report *report, const char *name, struct names stores);
/* Adds the problem. Its message is its subject and name followed by the formatted text, as in "index by_town" + "is 2
 * min behind". */
void health_report_add_problem(struct health_report *report, struct problem problem, const char *detail,
                               const char *format, ...) PRINTF_LIKE(4, 5);
/* Adds a problem whose message is `what`, such as "waits for", and the blocker. `is_notice` makes it a notice. */
void health_report_add_blocker(struct health_report *report, struct problem problem, bool is_notice, const char *what,
                               const struct blocker *blocker);
void health_report_add_notice(struct health_report *report, struct problem notice, const char *text);
/* Whether it has problems, and all of them are only catching up. */
bool health_report_is_catching_up(const struct health_report *report);
/* Whether the index is further behind any source than max_lag allows. */
bool health_report_is_late(const struct health_report *report, const struct index_health *index);

/* A message lists at most this many names, and counts the rest. */
enum {
    HEALTH_MOST_NAMES = 10
};

/* Formats a list such as "a, b and 3 more". `count` may be larger than the number of names given. The caller frees
 * it. */
char *health_names_text(struct names names, size_t count);
/* Such as "16 MiB" or "2.5 GiB". The caller frees it. */
char *health_size_text(int64_t bytes);
