/* One line on stderr for each event. `subject` says what it concerns: "source eu", "index by_town". */
#pragma once

#include "common/error.h"

#include <stdint.h>

enum log_level {
    LOG_LEVEL_INFO,
    LOG_LEVEL_WARNING,
    LOG_LEVEL_ERROR,
};

void log_use_json(void);
void log_event(enum log_level level, const char *subject, const char *format, ...) PRINTF_LIKE(3, 4);

#define log_info(...) log_event(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warning(...) log_event(LOG_LEVEL_WARNING, __VA_ARGS__)

/* Paces the attempts at something that may keep failing, and keeps its failures from flooding the log. Zero is the
 * state of something that works. */
struct retry {
    int failures;
    int64_t due, logged_at; /* on clock_ms */
};

/* Logs the first failure and then one a minute. Returns the milliseconds until the next attempt is due. */
int64_t retry_failed(struct retry *retry, const char *subject, const struct error *error);
void retry_succeeded(struct retry *retry, const char *subject);
bool retry_is_due(const struct retry *retry);
