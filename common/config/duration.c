#include "common/config/duration.h"

#include <math.h>
#include <string.h>
#include <strings.h>

enum {
    SECOND = 1000,
    MINUTE = 60 * SECOND,
    HOUR = 60 * MINUTE,
    DAY = 24 * HOUR,
    MAX_DAYS = 365,
};

static const struct {
    const char *name;
    double milliseconds;
} units[] = {{"ms", 1}, {"", SECOND}, {"s", SECOND}, {"m", MINUTE}, {"min", MINUTE}, {"h", HOUR}, {"d", DAY}};

bool duration_parse(const char *text, int64_t *milliseconds, struct error *error)
{
    char *end = NULL;
    double amount = strtod(text, &end);
    bool is_decimal = end != text && end == text + strspn(text, "0123456789."); /* strtod also takes "inf" and signs */
    const char *unit = end + strspn(end, " ");

    for (size_t at = 0; is_decimal && at < COUNT_OF(units); at++) {
        if (strcasecmp(unit, units[at].name) == 0 && amount * units[at].milliseconds <= (double)MAX_DAYS * DAY) {
            *milliseconds = llround(amount * units[at].milliseconds);
            return true;
        }
    }
    error_record(error, ERROR_USAGE, "`%.40s` is not a duration of at most %d days", text, MAX_DAYS);
    return error_remedy(error, "Write a number and a unit: 500ms, 30s, 5m, 2h or 1d.");
}

char *duration_text(double seconds)
{
    if (seconds < 120)
        return text_format("%.*f s", seconds < 10, seconds);
    if (seconds < 2 * 3600)
        return text_format("%.0f min", seconds / 60);
    return text_format("%.1f h", seconds / 3600);
}
