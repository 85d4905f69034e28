/* The admin requests that describe, create and delete topics. */
#pragma once

#include "common/kafka/client.h"
#include "common/kafka/topic_settings.h"
#include "common/list.h"

/* The format of a warning. Its argument is the topic's name. */
#define KAFKA_SETTINGS_UNKNOWN                                                                             \
    "the broker does not tell the settings of topic %s: see that its cleanup.policy is compact, and that " \
    "kafka.topic_config states its delete.retention.ms"

struct topic_descriptions {
    struct topic_description *items;
    size_t count;
};

/* Gives name -> number of partitions, for every topic that the client may see. */
json_t *kafka_list_topics(struct kafka_client *client, struct error *error) MUST_CHECK;
/* Describes those of the named topics that exist. `topics` must be empty. */
bool kafka_describe_topics(struct kafka_client *client, struct names names, struct topic_descriptions *topics,
                           struct error *error) MUST_CHECK;
bool kafka_check_compacted(const struct topic_description *topic, struct error *error) MUST_CHECK;
/* The limit on one message's key and value together. */
size_t kafka_most_record_bytes(const struct topic_description *topic, const struct kafka_config *kafka);
/* Returns NULL if there is no topic of that name. */
struct topic_description *topic_descriptions_find(struct topic_descriptions topics, const char *name);
void topic_descriptions_finish(struct topic_descriptions *topics);

/* These succeed if a topic already exists, or is already gone. If the broker refuses some of our preferred settings, a
 * topic is created without them. The topics, of which there must be at least one, are created with one request. */
bool kafka_create_topics(struct kafka_client *client, struct names topics, int partitions, struct error *error)
    MUST_CHECK;
bool kafka_delete_topic(struct kafka_client *client, const char *topic, struct error *error) MUST_CHECK;

#define AUTO_TOPICS __attribute__((cleanup(topic_descriptions_finish)))
