#include "common/kafka/topics.h"

#include "common/clock.h"
#include "common/record/wire.h"
#include "common/task.h"

enum {
    MESSAGE_OVERHEAD = 64 << 10
};

static void event_destroy_at_exit(rd_kafka_event_t **event)
{
    rd_kafka_event_destroy(*event);
}

#define AUTO_EVENT __attribute__((cleanup(event_destroy_at_exit)))

char *kafka_topic_name(const char *prefix, const char *table)
{
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.";
    AUTO_FREE char *spelling = text_copy(table);
    uint32_t hash = (uint32_t)rd_kafka_msg_partitioner_murmur2(NULL, table, strlen(table), INT32_MAX, NULL, NULL);

    if (!table[strspn(table, allowed)])
        return text_format("%s.%s", prefix, table);
    /* The hash keeps apart the names that differ only in characters which Kafka does not allow. */
    for (char *at = spelling; *at; at++)
        if (!strchr(allowed, *at))
            *at = '-';
    return text_format("%s.%.150s-%08x", prefix, spelling, hash);
}

json_t *kafka_topic_settings(const struct kafka_config *kafka)
{
    const char *hour = "3600000", *week = "604800000";
    json_t *settings = json_pack("{ss ss ss ss so}", "cleanup.policy", "compact", "min.compaction.lag.ms", hour,
                                 "max.compaction.lag.ms", week, "delete.retention.ms", week, "max.message.bytes",
                                 json_sprintf("%d", WIRE_MOST_BYTES + MESSAGE_OVERHEAD));
    const char *longest = member_text(kafka->topic_config, "max.compaction.lag.ms");

    if (longest && strtoll(longest, NULL, 10) < strtoll(hour, NULL, 10)) /* the broker refuses min above max */
        json_object_set_new(settings, "min.compaction.lag.ms", json_string(longest));
    json_object_update(settings, kafka->topic_config);
    return settings;
}

/* One request to the admin API. */
struct request {
    struct kafka_client *client;
    rd_kafka_t *handle;
    rd_kafka_queue_t *queue;
    rd_kafka_AdminOptions_t *options;
};

static struct request request_begin(struct kafka_client *client)
{
    rd_kafka_t *handle = kafka_handle(client);
    struct request request = {client, handle, rd_kafka_queue_new(handle),
                              rd_kafka_AdminOptions_new(handle, RD_KAFKA_ADMIN_OP_ANY)};

    rd_kafka_AdminOptions_set_request_timeout(request.options, KAFKA_TIMEOUT_MS, NULL, 0);
    return request;
}

/* Waits for the answer, and frees the request. */
static rd_kafka_event_t *request_end(struct request *request, const char *attempt, struct error *error)
{
    rd_kafka_event_t *answer = rd_kafka_queue_poll(request->queue, 2 * KAFKA_TIMEOUT_MS);

    rd_kafka_AdminOptions_destroy(request->options);
    rd_kafka_queue_destroy(request->queue);
    if (answer && !rd_kafka_event_error(answer))
        return answer;
    kafka_failed(request->client, attempt, answer ? rd_kafka_event_error_string(answer) : "no answer", error);
    rd_kafka_event_destroy(answer);
    return NULL;
}

static int64_t number_setting(const struct topic_description *topic, const char *name)
{
    return member_text(topic->settings, name) ? strtoll(member_text(topic->settings, name), NULL, 10) : 0;
}

static void take_settings(struct topic_description *topic, const rd_kafka_ConfigResource_t *resource)
{
    size_t count = 0;
    const rd_kafka_ConfigEntry_t **entries = rd_kafka_ConfigResource_configs(resource, &count);

    for (size_t i = 0; i < count; i++)
        json_object_set_new(topic->settings, rd_kafka_ConfigEntry_name(entries[i]),
                            json_string(rd_kafka_ConfigEntry_value(entries[i])));
    topic->is_compacted = text_equal(member_text(topic->settings, "cleanup.policy"), "compact");
    topic->max_message_bytes = number_setting(topic, "max.message.bytes");
    topic->min_compaction_lag_ms = number_setting(topic, "min.compaction.lag.ms");
    topic->delete_retention_ms = number_setting(topic, "delete.retention.ms");
}

static bool add_settings(struct kafka_client *client, struct topic_descriptions topics, struct error *error)
{
    AUTO_FREE rd_kafka_ConfigResource_t **asked = allocate(topics.count, sizeof(void *));
    struct request request = request_begin(client);
    size_t count = 0;

    each (topic, topics)
        asked[count++] = rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topic->name);
    rd_kafka_DescribeConfigs(request.handle, asked, count, request.options, request.queue);
    rd_kafka_ConfigResource_destroy_array(asked, count);

    AUTO_EVENT rd_kafka_event_t *answer = request_end(&request, "reading the topics' settings", error);
    if (!answer)
        return false;
    const rd_kafka_ConfigResource_t **found = rd_kafka_DescribeConfigs_result_resources(answer, &count);
    for (size_t i = 0; i < count; i++) {
        const char *topic = rd_kafka_ConfigResource_name(found[i]);

        if (rd_kafka_ConfigResource_error(found[i]))
            return kafka_failed(client, topic, rd_kafka_err2str(rd_kafka_ConfigResource_error(found[i])), error);
        take_settings(topic_descriptions_find(topics, topic), found[i]);
    }
    return true;
}

bool kafka_describe_topics(struct kafka_client *client, struct names names, struct topic_descriptions *topics,
                           struct error *error)
{
    const rd_kafka_metadata_t *cluster = NULL;
    /* Asking for all topics never makes a broker create one. */
    rd_kafka_resp_err_t code = rd_kafka_metadata(kafka_handle(client), 1, NULL, &cluster, KAFKA_TIMEOUT_MS);

    if (code)
        return kafka_failed(client, "listing the topics", rd_kafka_err2str(code), error);
    for (const rd_kafka_metadata_topic_t *topic = cluster->topics; topic < cluster->topics + cluster->topic_cnt;
         topic++)
        if (names_have(names, topic->topic))
            list_add(*topics, (struct topic_description){text_copy(topic->topic), topic->partition_cnt,
                                                         .settings = json_object()});
    rd_kafka_metadata_destroy(cluster);
    return !topics->count || add_settings(client, *topics, error);
}

struct topic_description *topic_descriptions_find(struct topic_descriptions topics, const char *name)
{
    each (topic, topics)
        if (text_equal(topic->name, name))
            return topic;
    return NULL;
}

void topic_descriptions_finish(struct topic_descriptions *topics)
{
    each (topic, *topics) {
        free(topic->name);
        json_decref(topic->settings);
    }
    free(topics->items);
    *topics = (struct topic_descriptions){0};
}

static bool topic_outcome(struct kafka_client *client, const rd_kafka_topic_result_t *result,
                          rd_kafka_resp_err_t harmless, struct error *error)
{
    rd_kafka_resp_err_t code = rd_kafka_topic_result_error(result);
    const char *cause = rd_kafka_topic_result_error_string(result);

    return !code || code == harmless ||
           kafka_failed(client, rd_kafka_topic_result_name(result), cause ? cause : rd_kafka_err2str(code), error);
}

/* The controller answers before the brokers have heard of the topic. */
static bool await_topic(struct kafka_client *client, const char *topic, struct error *error)
{
    int64_t deadline = clock_ms() + KAFKA_TIMEOUT_MS;

    do {
        AUTO_TOPICS struct topic_descriptions found = {0};

        if (kafka_describe_topics(client, (struct names){&topic, 1}, &found, error) && found.count)
            return true;
    } while (clock_ms() < deadline && task_sleep(20));
    return kafka_failed(client, topic, "the new topic did not appear", error);
}

bool kafka_create_topic(struct kafka_client *client, const struct kafka_config *kafka, const char *topic,
                        int partitions, struct error *error)
{
    AUTO_JSON json_t *settings = kafka_topic_settings(kafka);
    char cause[256];
    size_t count = 0;
    rd_kafka_NewTopic_t *wanted = rd_kafka_NewTopic_new(topic, partitions, kafka->replication, cause, sizeof cause);

    if (!wanted)
        return error_set(error, ERROR_USAGE, "topic %s: %s", topic, cause);
    each_member (name, value, settings)
        rd_kafka_NewTopic_set_config(wanted, name, json_string_value(value));
    struct request request = request_begin(client);
    rd_kafka_CreateTopics(request.handle, &wanted, 1, request.options, request.queue);
    rd_kafka_NewTopic_destroy(wanted);

    AUTO_EVENT rd_kafka_event_t *answer = request_end(&request, "creating a topic", error);
    return answer &&
           topic_outcome(client, rd_kafka_CreateTopics_result_topics(answer, &count)[0],
                         RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS, error) &&
           await_topic(client, topic, error);
}

bool kafka_delete_topic(struct kafka_client *client, const char *topic, struct error *error)
{
    rd_kafka_DeleteTopic_t *unwanted = rd_kafka_DeleteTopic_new(topic);
    struct request request = request_begin(client);
    size_t count = 0;

    rd_kafka_DeleteTopics(request.handle, &unwanted, 1, request.options, request.queue);
    rd_kafka_DeleteTopic_destroy(unwanted);

    AUTO_EVENT rd_kafka_event_t *answer = request_end(&request, "deleting a topic", error);
    return answer && topic_outcome(client, rd_kafka_DeleteTopics_result_topics(answer, &count)[0],
                                   RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART, error);
}

bool kafka_delete_group(struct kafka_client *client, const char *group, struct error *error)
{
    rd_kafka_DeleteGroup_t *unwanted = rd_kafka_DeleteGroup_new(group);
    struct request request = request_begin(client);
    size_t count = 0;

    rd_kafka_DeleteGroups(request.handle, &unwanted, 1, request.options, request.queue);
    rd_kafka_DeleteGroup_destroy(unwanted);

    AUTO_EVENT rd_kafka_event_t *answer = request_end(&request, "deleting a consumer group", error);
    if (!answer)
        return false;
    const rd_kafka_error_t *fault = rd_kafka_group_result_error(rd_kafka_DeleteGroups_result_groups(answer, &count)[0]);
    return !fault || rd_kafka_error_code(fault) == RD_KAFKA_RESP_ERR_GROUP_ID_NOT_FOUND ||
           kafka_failed(client, group, rd_kafka_error_string(fault), error);
}
