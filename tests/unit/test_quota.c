#include "outbox/sink/quota.h"
#include "tests/unit/unit.h"

START_TEST(a_batch_is_whole_until_the_broker_throttles)
{
    struct quota quota = {0};

    quota_note_throttle(&quota, 0, 1000);
    ck_assert_uint_eq(quota_part_bytes(&quota, 1000), SIZE_MAX);
    quota_note_throttle(&quota, 300, 1000);
    ck_assert_uint_eq(quota_part_bytes(&quota, 1000), 256 << 10);
    ck_assert_int_eq(quota.paused_until, 1300);
    ck_assert_uint_eq(quota_part_bytes(&quota, 60000), SIZE_MAX);
}
END_TEST

START_TEST(parts_settle_where_their_pause_fits_a_transaction)
{
    const int64_t bytes_per_second = 2048 << (2 * _i);
    struct quota quota = {0};
    int64_t now = 1000, pause_ms = 9000;

    for (int part = 0; part < 20; part++) {
        quota_note_throttle(&quota, pause_ms, now);
        now += pause_ms;
        pause_ms = (int64_t)quota_part_bytes(&quota, now) * 1000 / bytes_per_second;
    }
    ck_assert_int_le(pause_ms, 2000);
    ck_assert_int_ge(pause_ms, 100);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_batch_is_whole_until_the_broker_throttles);
    tcase_add_loop_test(tests, parts_settle_where_their_pause_fits_a_transaction, 0, 5);
}
