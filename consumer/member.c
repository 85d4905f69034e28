#include "consumer/member.h"

#include "common/clock.h"
#include "common/kafka/groups.h"
#include "common/log.h"
#include "consumer/offsets.h"

enum {
    DESCRIBE_MS = 30000,
    MISSING_TOPIC_MS = 1000,
    OFFSETS_MS = 1000,
    OFFSETS_MS_FOR_EACH_PARTITION = 10,
};

static const char *const fixed_settings[][2] = {
    {"auto.offset.reset", "error"}, /* never jump over records */
    /* A group uses the first strategy that all of its members offer. `roundrobin` comes first, because `range` would
     * give every topic that has a single partition to the same worker. */
    {"partition.assignment.strategy", "roundrobin,range"},
    {"enable.auto.offset.store", "false"},
    {"session.timeout.ms", SESSION_TIMEOUT_MS},
    {"heartbeat.interval.ms", "1000"},
    /* The memory that prefetching may take */
    {"queued.min.messages", "24000"},
    {"queued.max.messages.kbytes", "8192"},
    {"max.partition.fetch.bytes", "262144"},
    /* A table with four partitions cannot fill this, so its backlog leaves room in each fetch for other tables. */
    {"fetch.max.bytes", "3145728"},
    {"fetch.error.backoff.ms", "50"},
};

static void on_rebalance(rd_kafka_t *handle, rd_kafka_resp_err_t event, rd_kafka_topic_partition_list_t *partitions,
                         void *opaque)
{
    struct member *member = kafka_owner(opaque);
    bool is_grant = event == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;

    rd_kafka_topic_partition_list_destroy(member->granted);
    member->granted = rd_kafka_topic_partition_list_new(0);
    rd_kafka_assign(handle, is_grant ? member->granted : NULL); /* nothing is read until the store has been asked */
    for (int i = 0; is_grant && i < partitions->cnt; i++)
        rd_kafka_topic_partition_list_add(member->granted, partitions->elems[i].topic, partitions->elems[i].partition);
    member->is_grant_new = is_grant;
    member->needs_seek = true;
    rd_kafka_yield(handle);
}

bool member_join(struct member *member, const struct kafka_config *kafka, const char *group, enum indexer_scope scope,
                 struct error *error)
{
    /* A build in service need not wait for the relay's commits: after an abort, the relay publishes the same rows again
     * with higher versions. A build that is loading must wait. In a topic that was created again, it could take an
     * aborted mark for the end of the topic's history. */
    const char *isolation = scope == INDEXER_BUILT ? "read_uncommitted" : "read_committed";
    /* While a fetch waits for records in partitions that have been read to their end, the others wait too. */
    const char *wait_ms = scope == INDEXER_BUILT ? "250" : "20";
    /* While it joins a group, librdkafka may sleep for a second unless a timer wakes it. A short commit interval is
     * such a timer, and lets a build start sooner. */
    const char *commit_ms = scope == INDEXER_BUILT ? "5000" : "50";
    const char *const own[] = {"group.id",          group,   "isolation.level",         isolation,
                               "fetch.wait.max.ms", wait_ms, "auto.commit.interval.ms", commit_ms};
    const char *settings[COUNT_OF(own) + 2 * COUNT_OF(fixed_settings) + 1] = {0};
    rd_kafka_conf_t *conf = rd_kafka_conf_new();

    memcpy(settings, own, sizeof own);
    memcpy(settings + COUNT_OF(own), fixed_settings, sizeof fixed_settings);
    rd_kafka_conf_set_rebalance_cb(conf, on_rebalance);
    member->client = kafka_client_create(RD_KAFKA_CONSUMER, conf, kafka, settings, member, error);
    if (!member->client)
        return false;
    member->group = group;
    member->granted = rd_kafka_topic_partition_list_new(0);
    rd_kafka_poll_set_consumer(kafka_handle(member->client));
    return true;
}

void member_leave(struct member *member)
{
    if (!member->client)
        return;
    waker_finish(&member->waker);
    /* Closing with a subscription still queued behind a rebalance trips an assertion in librdkafka. */
    rd_kafka_unsubscribe(kafka_handle(member->client));
    rd_kafka_consumer_close(kafka_handle(member->client));
    rd_kafka_topic_partition_list_destroy(member->granted);
    kafka_client_destroy(member->client);
    topic_descriptions_finish(&member->topics);
    *member = (struct member){0};
}

bool member_has_topics(const struct member *member, struct names topics)
{
    each (topic, member->topics)
        if (!names_have(topics, topic->name))
            return false;
    return member->topics.count == topics.count;
}

bool member_reads_whole(const struct member *member, const struct topic_description *topic)
{
    int granted = 0;

    for (int i = 0; i < member->granted->cnt && granted < topic->partitions; i++)
        granted += text_equal(member->granted->elems[i].topic, topic->name);
    return granted == topic->partitions;
}

static bool reads_everything(const struct member *member)
{
    each (topic, member->topics)
        if (!member_reads_whole(member, topic))
            return false;
    return true;
}

/* The group's leader assigns only the topics that its broker lists during the rebalance. If a topic is missing just
 * then, and is there again when librdkafka next looks, no member is told and no other rebalance follows. */
static void check_assignment(struct member *member)
{
    struct error error;
    int unassigned = 0;

    if (!member->is_grant_new || reads_everything(member))
        return;
    /* The member's own client could not be destroyed after a failure. A check that fails is repeated later. */
    AUTO_KAFKA struct kafka_client *client = kafka_client_create(RD_KAFKA_PRODUCER, rd_kafka_conf_new(),
                                                                 kafka_config_of(member->client), NULL, NULL, &error);
    member->is_grant_new =
        !client || !kafka_count_unassigned(client, member->group, member->topics, &unassigned, &error);
    if (unassigned > 0) {
        log_warning("Kafka", "group %s has assigned some partitions to no member; joining it again", member->group);
        member->is_topic_gone = true;
    }
}

bool member_subscribe(struct member *member, struct names topics, struct error *error)
{
    AUTO_TOPICS struct topic_descriptions before = member->topics;
    AUTO_NAMES struct names subscribed = {0};
    rd_kafka_t *handle = kafka_handle(member->client);

    each (topic, before)
        names_include(&subscribed, topic->name);
    member->topics = (struct topic_descriptions){0};
    if (!kafka_describe_topics(member->client, topics, &member->topics, error))
        return false;
    member->describe_due = clock_ms() + (member->topics.count == topics.count ? DESCRIBE_MS : MISSING_TOPIC_MS);
    if (member_has_topics(member, subscribed)) {
        check_assignment(member);
        if (!member->is_topic_gone)
            return true;
    }
    member->is_grant_new = false;
    member->trusts_offsets &= !member->is_topic_gone;
    member->is_topic_gone = false;

    rd_kafka_topic_partition_list_t *wanted = rd_kafka_topic_partition_list_new(0);
    each (topic, member->topics)
        rd_kafka_topic_partition_list_add(wanted, topic->name, RD_KAFKA_PARTITION_UA);
    rd_kafka_resp_err_t code = rd_kafka_unsubscribe(handle);
    if (!code && wanted->cnt)
        code = rd_kafka_subscribe(handle, wanted);
    rd_kafka_topic_partition_list_destroy(wanted);
    return !code || kafka_failed(member->client, "subscribing", rd_kafka_err2str(code), error);
}

static const char *note_lowest(void *lowest, struct position *position)
{
    *(int64_t *)lowest = least(*(int64_t *)lowest, position->offset);
    return NULL;
}

static bool add_position(struct member *member, struct indexer *indexer, const rd_kafka_topic_partition_t *granted,
                         rd_kafka_topic_partition_list_t *positions, struct error *error)
{
    struct offset_range range = {.first_wanted = INT64_MAX};
    int64_t lowest = INT64_MAX;

    if (!indexer_visit_positions(indexer, granted->topic, granted->partition, note_lowest, &lowest, error))
        return false;
    if (lowest == INT64_MAX)
        return true;
    /* Asking for a partition's range takes a round trip. That can be spared, since the first fetch reports an offset
     * that is out of range. */
    if (member->trusts_offsets && lowest >= 0) {
        rd_kafka_topic_partition_list_add(positions, granted->topic, granted->partition)->offset = lowest;
        return true;
    }
    rd_kafka_resp_err_t code = rd_kafka_query_watermark_offsets(
        kafka_handle(member->client), granted->topic, granted->partition, &range.low, &range.high, KAFKA_TIMEOUT_MS);
    if (is_topic_unknown(code)) {
        member->is_topic_gone = true;
        return true;
    }
    if (code)
        return kafka_failed(member->client, granted->topic, rd_kafka_err2str(code), error);
    if (!indexer_visit_positions(indexer, granted->topic, granted->partition, offset_range_fit, &range, error))
        return false;
    rd_kafka_topic_partition_list_add(positions, granted->topic, granted->partition)->offset = range.first_wanted;
    return true;
}

bool member_seek(struct member *member, struct indexer *indexer, struct error *error)
{
    rd_kafka_t *handle = kafka_handle(member->client);
    rd_kafka_topic_partition_list_t *positions = rd_kafka_topic_partition_list_new(member->granted->cnt);
    /* Fetching stops first, since each request would queue behind a fetch that waits for records. */
    rd_kafka_resp_err_t code = rd_kafka_assign(handle, positions);
    bool succeeded = true;

    for (int i = 0; succeeded && i < member->granted->cnt; i++)
        succeeded = add_position(member, indexer, &member->granted->elems[i], positions, error);
    if (succeeded && !code)
        code = rd_kafka_assign(handle, positions);
    rd_kafka_topic_partition_list_destroy(positions);
    member->needs_seek = false;
    member->trusts_offsets = succeeded && !member->is_topic_gone && member->granted->cnt > 0;
    return succeeded && (!code || kafka_failed(member->client, "assigning partitions", rd_kafka_err2str(code), error));
}

void member_share_offsets(struct member *member)
{
    rd_kafka_t *handle = kafka_handle(member->client);
    rd_kafka_topic_partition_list_t *positions = NULL;

    if (clock_ms() < member->offsets_due || rd_kafka_assignment(handle, &positions))
        return;
    if (!rd_kafka_position(handle, positions))
        rd_kafka_offsets_store(handle, positions);
    member->offsets_due = clock_ms() + greatest(OFFSETS_MS, (int64_t)positions->cnt * OFFSETS_MS_FOR_EACH_PARTITION);
    rd_kafka_topic_partition_list_destroy(positions);
}
