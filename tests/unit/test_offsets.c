/* When a build's position in a partition shows a loss. */
#include "common/json.h"
#include "consumer/offsets.h"
#include "tests/unit/unit.h"

enum {
    NOW = 10000000,
    RETENTION = 100000,
};

static const struct {
    struct position before;
    int64_t offset;
    bool is_built;
    enum continuity expected;
} steps[] = {
    {{10, NOW}, 9, true, CONTINUITY_ALREADY_READ},
    {{10, 1}, 10, true, CONTINUITY_UNBROKEN},
    {{10, 1}, 11, true, CONTINUITY_UNBROKEN}, /* Only a transaction's marker lies between. */
    {{10, NOW - RETENTION}, 50, true, CONTINUITY_UNBROKEN},
    {{10, NOW - RETENTION - 1}, 50, true, CONTINUITY_BROKEN},
    {{10, NOW - RETENTION - 1}, 50, false, CONTINUITY_UNBROKEN},
    {{10, 1}, 50, false, CONTINUITY_BROKEN},
    {{0, 0}, 50, true, CONTINUITY_UNBROKEN}, /* Nothing has been read, so no delete can have been missed. */
};

START_TEST(a_gap_is_a_loss_only_if_its_deletes_may_have_expired)
{
    struct topic_description topic = {.delete_retention_ms = RETENTION};
    struct kafka_origin message = kafka_origin_of(&topic, steps[_i].offset, NOW - 5, NOW);
    struct position position = steps[_i].before;

    ck_assert_int_eq(message.origin.advance(&message.origin, steps[_i].is_built, &position), steps[_i].expected);
    ck_assert_int_eq(position.offset, steps[_i].expected == CONTINUITY_ALREADY_READ ? 10 : steps[_i].offset + 1);
    ck_assert_int_ge(position.time, NOW - 5);
}
END_TEST

static const struct {
    const char *told, *stated; /* the topic's delete.retention.ms, by the broker and by the file */
    int64_t age_ms;            /* of the message after the gap */
    enum continuity expected;
} retentions[] = {
    {"-1", NULL, RETENTION, CONTINUITY_UNBROKEN}, {"9223372036854775807", NULL, RETENTION, CONTINUITY_UNBROKEN},
    {"1000", "-1", 5, CONTINUITY_BROKEN},         {NULL, "86400000", RETENTION, CONTINUITY_UNBROKEN},
    {NULL, "1000", RETENTION, CONTINUITY_BROKEN}, {NULL, NULL, RETENTION, CONTINUITY_BROKEN},
    {NULL, NULL, 5, CONTINUITY_UNBROKEN},
};

START_TEST(deletes_may_be_kept_for_ever_or_for_an_unknown_time)
{
    AUTO_JSON json_t *told = json_pack("{ss*}", "delete.retention.ms", retentions[_i].told);
    AUTO_JSON json_t *stated = json_pack("{ss*}", "delete.retention.ms", retentions[_i].stated);
    struct topic_description topic = {.settings = told};
    struct position position = {.offset = 10, .time = 1};

    topic_description_decode(&topic, &(struct kafka_config){.topic_config = stated});
    struct kafka_origin message = kafka_origin_of(&topic, 50, NOW - retentions[_i].age_ms, NOW);
    ck_assert_int_eq(message.origin.advance(&message.origin, true, &position), retentions[_i].expected);
}
END_TEST

static const struct {
    int64_t before, after;
    bool is_lost;
} fits[] = {{-1, 20, false}, {9, 10, true}, {10, 10, false}, {20, 20, false}, {21, 10, true}};

START_TEST(a_position_outside_the_partition_has_lost_records)
{
    struct offset_range range = {10, 20, INT64_MAX};
    struct position position = {.offset = fits[_i].before};

    ck_assert_int_eq(offset_range_fit(&range, &position) != NULL, fits[_i].is_lost);
    ck_assert_int_eq(position.offset, fits[_i].after);
    ck_assert_int_eq(range.first_wanted, fits[_i].after);
}
END_TEST

void add_tests(TCase *tests)
{
    add_table_test(tests, a_gap_is_a_loss_only_if_its_deletes_may_have_expired, steps);
    add_table_test(tests, deletes_may_be_kept_for_ever_or_for_an_unknown_time, retentions);
    add_table_test(tests, a_position_outside_the_partition_has_lost_records, fits);
}
