/* Membership of a consumer group. The group only shares out the partitions. The offset that each is read from comes
 * from the store. */
#pragma once

#include "common/kafka/topics.h"
#include "consumer/waker.h"
#include "indexer/indexer.h"

/* How soon a dead member's partitions pass to another, unless the file says otherwise. */
#define SESSION_TIMEOUT_MS "6000"

/* A zeroed struct is a member that has not joined. */
struct member {
    struct kafka_client *client;
    const char *group;
    struct waker waker;
    struct topic_descriptions topics; /* those that it has subscribed to */
    int64_t describe_due, offsets_due;
    rd_kafka_topic_partition_list_t *granted;
    struct {
        int64_t version, copies;
    } awaited;           /* the newest mark that it has read, and how many partitions have yet to bring that mark */
    bool is_topic_gone;  /* it may have been created again, which librdkafka takes minutes to notice */
    bool is_grant_new;   /* nothing has shown yet that the last rebalance gave every partition to some member */
    bool trusts_offsets; /* no offset has been out of range since the last seek */
    bool needs_seek;     /* what was fetched must be dropped, and member_seek() must come next */
};

static inline bool is_topic_unknown(rd_kafka_resp_err_t code)
{
    return code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART || code == RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC ||
           code == RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION;
}

static inline void member_distrust_offsets(struct member *member)
{
    member->trusts_offsets = false;
    member->needs_seek = true;
}

bool member_join(struct member *member, const struct kafka_config *kafka, const char *group, enum indexer_scope scope,
                 struct error *error) MUST_CHECK;
void member_leave(struct member *member);

/* Subscribes to those of the topics that exist, and reads their settings afresh. It also has the group rebalance if
 * some of their partitions are assigned to no member. */
bool member_subscribe(struct member *member, struct names topics, struct error *error) MUST_CHECK;
/* Whether it has subscribed to exactly these. */
bool member_has_topics(const struct member *member, struct names topics);
/* Whether all of the topic's partitions are granted to this member. */
bool member_reads_whole(const struct member *member, const struct topic_description *topic);
/* Starts each granted partition at the indexer's position. */
bool member_seek(struct member *member, struct indexer *indexer, struct error *error) MUST_CHECK;
/* Now and then tells the group how far we have applied, for tools that show lag. */
void member_share_offsets(struct member *member);
