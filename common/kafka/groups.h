/* Admin requests about consumer groups. They work without joining the group. */
#pragma once

#include "common/kafka/topics.h"

enum {
    MEMBERS_UNKNOWN = -1
};

/* Sets `members` to MEMBERS_UNKNOWN if the broker refuses to describe the group. */
bool kafka_count_members(struct kafka_client *client, const char *group, int *members, struct error *error) MUST_CHECK;

/* Whether the group has finished rebalancing, and no member has some partition of the topics. It is false if the broker
 * does not describe the group. */
bool kafka_group_omits_partitions(struct kafka_client *client, const char *group, struct topic_descriptions topics);

/* It succeeds if there is no such group. */
bool kafka_delete_group(struct kafka_client *client, const char *group, struct error *error) MUST_CHECK;

/* Returns NULL if the cluster has no id. The caller frees the result. */
char *kafka_cluster_id(struct kafka_client *client);
