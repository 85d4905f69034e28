#include "common/record/widening.h"
#include "tests/unit/unit.h"

static const struct {
    const char *narrow, *wide;
    bool fits, fits_as_identity;
} pairs[] = {
    {"uuid", "uuid", true, true},
    {"character varying(5)", "character varying(50)", true, true},
    {"character varying(50)", "character varying(5)", false, false},
    {"character varying(5)", "text", true, true},
    {"text", "character varying", true, true},
    {"text", "character varying(5)", false, false},
    {"character(5)", "text", false, false},
    {"character(5)", "character(9)", true, false},
    {"character(9)", "character(5)", false, false},
    {"timestamp(0) with time zone", "timestamp with time zone", true, true},
    {"time(0) without time zone[]", "time(3) without time zone[]", true, true},
    {"timestamp(0) without time zone", "timestamp(3) with time zone", false, false},
    {"numeric(4,1)", "numeric(12,1)", true, true},
    {"numeric(4,1)", "numeric(6,3)", true, false},
    {"numeric(4,1)", "numeric(4,2)", false, false},
    {"numeric(4,1)", "numeric", true, true},
    {"numeric", "numeric(40,9)", false, false},
    {"smallint[]", "bigint[]", true, true},
    {"integer", "bigint[]", false, false},
    {"bigint", "integer", false, false},
    {"integer", "numeric", false, false},
};

START_TEST(knows_which_types_fit)
{
    ck_assert_int_eq(type_fits(pairs[_i].narrow, pairs[_i].wide, false), pairs[_i].fits);
    ck_assert_int_eq(type_fits(pairs[_i].narrow, pairs[_i].wide, true), pairs[_i].fits_as_identity);
}

void add_tests(TCase *tests)
{
    add_table_test(tests, knows_which_types_fit, pairs);
}
