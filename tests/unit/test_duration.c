#include "common/config/config.h"
#include "tests/unit/unit.h"

static const struct {
    const char *text;
    int64_t milliseconds;
} durations[] = {
    {"500ms", 500}, {"30s", 30000}, {"5m", 300000},    {"2h", 7200000}, {"1d", 86400000},
    {"45", 45000},  {"1.5s", 1500}, {"2 MIN", 120000}, {"0", 0},        {"365d", 31536000000},
};

static const char *const not_durations[] = {"",    "s",    "-1s", "+1s", " 1s",  "inf",  "nan",
                                            "1e3", "0x10", "1,5", "1w",  "1m1s", "366d", "1.2.3s"};

START_TEST(reads_each_unit)
{
    struct error error;
    int64_t milliseconds = -1;

    ck_assert(duration_parse(durations[_i].text, &milliseconds, &error));
    ck_assert_int_eq(milliseconds, durations[_i].milliseconds);
}

START_TEST(refuses_the_rest)
{
    struct error error;
    int64_t milliseconds = -1;

    ck_assert_msg(!duration_parse(not_durations[_i], &milliseconds, &error), "took %s", not_durations[_i]);
    ck_assert_int_eq(error.kind, ERROR_USAGE);
    ck_assert_str_ne(error.remedy, "");
}

void add_tests(TCase *tests)
{
    add_table_test(tests, reads_each_unit, durations);
    add_table_test(tests, refuses_the_rest, not_durations);
}
