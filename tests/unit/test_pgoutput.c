#include "outbox/capture/pgoutput.h"
#include "tests/unit/unit.h"

#define BYTES(literal) ((struct bytes){literal, sizeof(literal) - 1})

static struct pgoutput_message message;

START_TEST(tells_null_from_empty_and_from_unchanged)
{
    ck_assert(pgoutput_decode(BYTES("U\0\0\0\7"
                                    "K\0\1t\0\0\0\1"
                                    "1"
                                    "N\0\3nt\0\0\0\0u"),
                              false, &message));
    ck_assert_uint_eq(message.relation, 7);
    ck_assert(message.has_old && !message.is_old_whole && bytes_equal(message.old.columns[0].text, bytes_of("1")));
    ck_assert(!message.fresh.columns[0].text.data && !message.fresh.columns[0].is_unchanged);
    ck_assert(message.fresh.columns[1].text.data && message.fresh.columns[1].text.length == 0);
    ck_assert(message.fresh.columns[2].is_unchanged);
}

START_TEST(rows_in_a_block_begin_with_their_subtransaction)
{
    struct bytes truncation = BYTES("T\0\0\3\0"
                                    "\0\0\0\2\0"
                                    "\0\0\0\5\0\0\0\6");

    ck_assert(!pgoutput_decode(truncation, false, &message));
    ck_assert(pgoutput_decode(truncation, true, &message));
    ck_assert_uint_eq(pgoutput_truncated(&message), 5);
    ck_assert_uint_eq(pgoutput_truncated(&message), 6);
    ck_assert_uint_eq(pgoutput_truncated(&message), 0);
}

START_TEST(tells_the_abort_of_a_subtransaction)
{
    ck_assert(pgoutput_decode(BYTES("A\0\0\0\5\0\0\0\6"), false, &message) && message.is_partial);
    ck_assert(pgoutput_decode(BYTES("A\0\0\0\5\0\0\0\5"), false, &message) && !message.is_partial);
}

START_TEST(refuses_what_is_no_message)
{
    ck_assert(!pgoutput_decode(BYTES(""), false, &message));
    ck_assert(!pgoutput_decode(BYTES("?"), false, &message));
    ck_assert(!pgoutput_decode(BYTES("E."), false, &message));
    ck_assert(!pgoutput_decode(BYTES("I\0\0\0\7N\0\1t\0\0\0\2x"), false, &message));
    ck_assert(!pgoutput_decode(BYTES("D\0\0\0\7N\0\0"), false, &message));
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, tells_null_from_empty_and_from_unchanged);
    tcase_add_test(tests, rows_in_a_block_begin_with_their_subtransaction);
    tcase_add_test(tests, tells_the_abort_of_a_subtransaction);
    tcase_add_test(tests, refuses_what_is_no_message);
}
