#include "common/log.h"

#include "common/buffer.h"
#include "common/clock.h"
#include "common/json.h"
#include "common/metrics.h"
#include "common/task.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

enum {
    FIRST_DELAY_MS = 25,
    LONGEST_DELAY_MS = 2000,
    REMINDER_MS = 60000,
    QUIET_RACES = 5,
};

static bool as_json;

void log_use_json(void)
{
    as_json = true;
}

/* A name or a value must not be able to forge a line, or to steer a terminal. */
static void blank_control_characters(char *text, bool ascii_only)
{
    for (unsigned char *at = (unsigned char *)text; *at; at++)
        if (*at < ' ' || *at == 0x7F || (ascii_only && *at > 0x7F))
            *at = ' ';
}

static char *json_line(const char *stamp, const char *level, const char *subject, char *message)
{
    json_t *text = json_string(message);

    if (!text) { /* a server wrote it in another encoding */
        blank_control_characters(message, true);
        text = json_string(message);
    }
    AUTO_JSON json_t *event =
        json_pack("{ss ss ss so}", "time", stamp, "level", level, "subject", subject, "message", text);
    return json_text(event);
}

void log_event(enum log_level level, const char *subject, const char *format, ...)
{
    static const char *const level_names[] = {"info", "warning", "error"};
    char message[2048], seconds[32];
    va_list arguments;
    struct tm parts;
    int64_t now = clock_wall_us();

    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    strftime(seconds, sizeof seconds, "%FT%T", gmtime_r(&(time_t){now / 1000000}, &parts));

    AUTO_FREE char *stamp = text_format("%s.%03dZ", seconds, (int)(now / 1000 % 1000));
    AUTO_FREE char *line = as_json ? json_line(stamp, level_names[level], subject, message)
                                   : text_format("%s %s %s: %s", stamp, level_names[level], subject, message);
    if (!line)
        return;
    blank_control_characters(line, false);
    fprintf(stderr, "%s\n", line);
}

/* A failure may outlive the retry that met it, as when a connection is opened anew. */
static bool was_just_logged(const char *subject, const char *message)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static json_t *recent;
    static int64_t forget_at;
    AUTO_FREE char *failure = text_format("%s: %s", subject, message);

    pthread_mutex_lock(&lock);
    if (!recent || clock_ms() >= forget_at) {
        json_decref(recent);
        recent = json_object();
        forget_at = clock_ms() + REMINDER_MS;
    }
    bool is_known = json_object_get(recent, failure) != NULL;
    json_object_set_new_nocheck(recent, failure, json_true());
    pthread_mutex_unlock(&lock);
    return is_known;
}

int64_t retry_failed(struct retry *retry, const char *subject, const struct error *error)
{
    int64_t now = clock_ms();
    int64_t delay = least((int64_t)FIRST_DELAY_MS << least(retry->failures, 10), LONGEST_DELAY_MS);
    bool quiet = stop_requested() || (error->transient && retry->failures < QUIET_RACES);

    retry->failures++;
    retry->due = now + delay;
    if (quiet)
        return delay;
    metrics_add(METRIC_ERRORS, 1, subject, NULL);
    if ((!retry->logged_at || now - retry->logged_at >= REMINDER_MS) && !was_just_logged(subject, error->message)) {
        log_event(LOG_LEVEL_ERROR, subject, "%s%s%s (attempt %d; will try again)", error->message,
                  *error->remedy ? ". " : "", error->remedy, retry->failures);
        retry->logged_at = now;
    }
    return delay;
}

void retry_succeeded(struct retry *retry, const char *subject)
{
    if (retry->logged_at)
        log_info(subject, "working again after %d failed attempts", retry->failures);
    *retry = (struct retry){0};
}

bool retry_is_due(const struct retry *retry)
{
    return clock_ms() >= retry->due;
}
