#include "consumer/member.h"
#include "tests/unit/unit.h"

/* `granted` has a digit for each of the topic's partitions that the member is granted. */
static bool reads_whole(const char *granted, int partitions)
{
    struct member member = {.granted = rd_kafka_topic_partition_list_new(0)};
    char name[] = "customers";

    rd_kafka_topic_partition_list_add(member.granted, "orders", 1);
    for (const char *digit = granted; *digit; digit++)
        rd_kafka_topic_partition_list_add(member.granted, name, *digit - '0');
    bool is_whole = member_reads_whole(&member, &(struct topic_description){.name = name, .partitions = partitions});

    rd_kafka_topic_partition_list_destroy(member.granted);
    return is_whole;
}

START_TEST(a_member_reads_a_whole_topic_only_if_it_has_every_partition)
{
    ck_assert(reads_whole("0123", 4));
    ck_assert(reads_whole("0", 1));
    ck_assert(!reads_whole("03", 4));
    ck_assert(!reads_whole("023", 4));
    ck_assert(!reads_whole("", 1));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_member_reads_a_whole_topic_only_if_it_has_every_partition);
}
