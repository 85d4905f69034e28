/* Admin requests about consumer groups. They work without joining the group.
 *
 * Destroy the client at once if a request fails. After a timeout, librdkafka 2.0 keeps the request, and uses freed
 * memory when the group's coordinator is back. */
#pragma once

#include "common/kafka/topics.h"

enum {
    MEMBERS_UNKNOWN = -1
};

/* Sets `members` to MEMBERS_UNKNOWN if the broker refuses to describe the group. */
bool kafka_count_members(struct kafka_client *client, const char *group, int *members, struct error *error) MUST_CHECK;

/* Counts the partitions of the topics that the group has assigned to no member. The count is 0 while the group is
 * rebalancing, and if the broker refuses to describe the group. */
bool kafka_count_unassigned(struct kafka_client *client, const char *group, struct topic_descriptions topics,
                            int *unassigned, struct error *error) MUST_CHECK;

/* It succeeds if there is no such group. */
bool kafka_delete_group(struct kafka_client *client, const char *group, struct error *error) MUST_CHECK;

/* Returns NULL if the cluster has no id. The caller frees the result. */
char *kafka_cluster_id(struct kafka_client *client);
