#include "common/kafka/topics.h"

#include "common/clock.h"
#include "common/kafka/admin.h"
#include "common/kafka/properties.h"
#include "common/log.h"
#include "common/record/wire.h"
#include "common/task.h"

static void take_settings(struct topic_description *topic, const rd_kafka_ConfigResource_t *resource)
{
    size_t count = 0;
    const rd_kafka_ConfigEntry_t **entries = rd_kafka_ConfigResource_configs(resource, &count);

    for (size_t i = 0; i < count; i++)
        json_object_set_new(topic->settings, rd_kafka_ConfigEntry_name(entries[i]),
                            json_string(rd_kafka_ConfigEntry_value(entries[i])));
}

/* If the broker refuses to describe a topic, its `settings` stay empty. */
static bool add_settings(struct kafka_client *client, struct topic_descriptions topics, struct error *error)
{
    AUTO_FREE rd_kafka_ConfigResource_t **asked = allocate(topics.count, sizeof(void *));
    struct request request = request_begin(client);
    size_t count = 0;

    each (topic, topics)
        asked[count++] = rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topic->name);
    rd_kafka_DescribeConfigs(request.handle, asked, count, request.options, request.queue);
    rd_kafka_ConfigResource_destroy_array(asked, count);

    AUTO_EVENT rd_kafka_event_t *answer = request_answer(&request);
    if (answer && request_is_refused(rd_kafka_event_error(answer)))
        return true;
    if (!request_check(client, answer, "reading the topics' settings", error))
        return false;
    const rd_kafka_ConfigResource_t **found = rd_kafka_DescribeConfigs_result_resources(answer, &count);
    for (size_t i = 0; i < count; i++) {
        const char *name = rd_kafka_ConfigResource_name(found[i]);
        struct topic_description *topic = topic_descriptions_find(topics, name);
        rd_kafka_resp_err_t code = rd_kafka_ConfigResource_error(found[i]);

        if (code && !request_is_refused(code))
            return kafka_failed(client, name, rd_kafka_err2str(code), error);
        if (!code && topic)
            take_settings(topic, found[i]);
    }
    return true;
}

json_t *kafka_list_topics(struct kafka_client *client, struct error *error)
{
    const rd_kafka_metadata_t *cluster = NULL;
    /* Asking about one topic could make the broker auto-create it. Asking for all topics cannot. */
    rd_kafka_resp_err_t code = rd_kafka_metadata(kafka_handle(client), 1, NULL, &cluster, KAFKA_TIMEOUT_MS);

    if (code) {
        kafka_failed(client, "listing the topics", rd_kafka_err2str(code), error);
        return NULL;
    }
    json_t *all = json_object();
    for (int i = 0; i < cluster->topic_cnt; i++)
        member_set_integer(all, cluster->topics[i].topic, cluster->topics[i].partition_cnt);
    rd_kafka_metadata_destroy(cluster);
    return all;
}

bool kafka_describe_topics(struct kafka_client *client, struct names names, struct topic_descriptions *topics,
                           struct error *error)
{
    AUTO_JSON json_t *all = kafka_list_topics(client, error);

    each_member (name, partitions, all)
        if (names_have(names, name))
            list_add(*topics, (struct topic_description){text_copy(name), (int)json_integer_value(partitions),
                                                         .settings = json_object()});
    if (!all || (topics->count && !add_settings(client, *topics, error)))
        return false;
    each (topic, *topics)
        topic_description_decode(topic, kafka_config_of(client));
    return true;
}

bool kafka_check_compacted(const struct topic_description *topic, struct error *error)
{
    if (topic->is_compacted)
        return true;
    error_record(error, ERROR_USAGE, "topic %s exists with a cleanup.policy other than compact, so it would lose rows",
                 topic->name);
    return error_remedy(
        error, "Set that policy, delete the topic for outdex to make it again, or choose another kafka.prefix");
}

size_t kafka_most_record_bytes(const struct topic_description *topic, const struct kafka_config *kafka)
{
    const int64_t overhead = 256; /* Kafka's framing and our headers, around one message */
    int64_t limit = least(topic->max_message_bytes, kafka_property_number(kafka, "message.max.bytes", INT64_MAX));

    return (size_t)least(greatest(limit - overhead, overhead), WIRE_MOST_BYTES);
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

/* The controller confirms a new topic before the brokers know of it, so wait until they do. */
static bool await_topics(struct kafka_client *client, struct names topics, struct error *error)
{
    int64_t deadline = clock_ms() + KAFKA_TIMEOUT_MS;

    do {
        AUTO_TOPICS struct topic_descriptions found = {0};

        if (!kafka_describe_topics(client, topics, &found, error) || found.count < topics.count)
            continue;
        each (topic, found) {
            if (!json_object_size(topic->settings))
                log_warning("Kafka", KAFKA_SETTINGS_UNKNOWN, topic->name);
            if (!kafka_check_compacted(topic, error))
                return false;
        }
        return true;
    } while (clock_ms() < deadline && task_sleep(20));
    return kafka_failed(client, topics.items[0], "the new topic did not appear", error);
}

static rd_kafka_event_t *ask_for_topics(struct kafka_client *client, struct names topics, int partitions,
                                        const json_t *settings, struct error *error)
{
    AUTO_FREE rd_kafka_NewTopic_t **wanted = allocate(topics.count, sizeof(void *));
    char cause[256];

    for (size_t i = 0; i < topics.count; i++) {
        wanted[i] = rd_kafka_NewTopic_new(topics.items[i], partitions, kafka_config_of(client)->replication, cause,
                                          sizeof cause);
        if (!wanted[i]) {
            rd_kafka_NewTopic_destroy_array(wanted, i);
            error_record(error, ERROR_USAGE, "topic %s: %s", topics.items[i], cause);
            return NULL;
        }
        each_member (name, value, settings)
            rd_kafka_NewTopic_set_config(wanted[i], name, json_string_value(value));
    }
    struct request request = request_begin(client);
    rd_kafka_CreateTopics(request.handle, wanted, topics.count, request.options, request.queue);
    rd_kafka_NewTopic_destroy_array(wanted, topics.count);
    return request_end(&request, "creating a topic", error);
}

static void warn_of_refused_settings(const struct kafka_config *kafka, const json_t *settings, const char *topic)
{
    AUTO_JSON json_t *preferred = kafka_topic_settings(kafka, 0);

    each_member (name, value, preferred)
        if (!json_object_get(settings, name))
            log_warning("Kafka", "the broker refuses %s=%s, so topic %s has the broker's own value", name,
                        json_string_value(value), topic);
}

/* Leaves in `topics` those for which the broker has refused these settings. Fails at any other error. */
static bool try_settings(struct kafka_client *client, struct names *topics, int partitions, const json_t *settings,
                         struct error *error)
{
    AUTO_EVENT rd_kafka_event_t *answer = ask_for_topics(client, *topics, partitions, settings, error);
    size_t count = 0, refused = 0;

    if (!answer)
        return false;
    /* The results are in the order of the request. */
    const rd_kafka_topic_result_t **results = rd_kafka_CreateTopics_result_topics(answer, &count);
    for (size_t i = 0; i < count; i++) {
        rd_kafka_resp_err_t code = rd_kafka_topic_result_error(results[i]);

        if (topic_outcome(client, results[i], RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS, error))
            warn_of_refused_settings(kafka_config_of(client), settings, topics->items[i]);
        else if (request_is_refused(code) && code != RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED)
            topics->items[refused++] = topics->items[i];
        else
            return false;
    }
    topics->count = refused;
    return true;
}

/* The broker has no reliable way to say which setting it refuses, so try each combination, starting with the best. */
bool kafka_create_topics(struct kafka_client *client, struct names topics, int partitions, struct error *error)
{
    AUTO_NAMES struct names left = {0};

    each_name (topic, topics)
        list_add(left, topic);
    for (unsigned choice = 0; left.count && choice < TOPIC_SETTING_CHOICES; choice++) {
        AUTO_JSON json_t *settings = kafka_topic_settings(kafka_config_of(client), choice);

        if (!try_settings(client, &left, partitions, settings, error))
            return false;
    }
    if (left.count)
        return error_remedy(error, "Correct kafka.topic_config, partitions or replication in the file, or create the "
                                   "topic yourself");
    return await_topics(client, topics, error);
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
