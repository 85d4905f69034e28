/* Why a call failed. The failing call records the cause, callers add what they were attempting, and whoever decides
 * to retry or stop reports it, once. The setters return false, so that `return error_set(...)` ends a function. */
#pragma once

#include "common/memory.h"

#include <stdbool.h>

/* The values are the exit statuses. */
enum error_kind {
    ERROR_ANSWER_IS_NO = 1,
    ERROR_USAGE = 2,
    ERROR_SERVER = 3,
};

struct error {
    enum error_kind kind;
    bool transient;    /* we lost a race that is normal, such as for a lock: retry at once, without logging */
    bool timed_out;    /* the statement ran past its deadline, and we cancelled it */
    bool is_raised;    /* it came from RAISE in a function, so the SQLSTATE may not have its usual meaning */
    bool is_from_sink; /* it came from Kafka, or with no broker from a store that a relay writes to */
    int line;          /* of the configuration file, or 0 */
    char sqlstate[6];  /* empty unless PostgreSQL raised it */
    char message[1024];
    char remedy[512];
};

void error_record(struct error *error, enum error_kind kind, const char *format, ...) PRINTF_LIKE(3, 4);
void error_record_remedy(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);
void error_record_attempt(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);

static inline bool error_failure(void)
{
    return false;
}

/* These are macros so that the compiler and the static analyser can see that they return false. */
#define error_set(...) (error_record(__VA_ARGS__), error_failure())
#define error_remedy(...) (error_record_remedy(__VA_ARGS__), error_failure())
#define error_wrap(...) (error_record_attempt(__VA_ARGS__), error_failure())

/* Whether the SQLSTATE starts with `prefix`: a class, or a whole code. */
bool error_is(const struct error *error, const char *prefix);
