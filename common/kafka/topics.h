/* The names and settings of topics, and the admin requests that describe, create and delete them. */
#pragma once

#include "common/kafka/client.h"
#include "common/list.h"

struct topic_description {
    char *name;
    int partitions;
    json_t *settings; /* all of them, name -> text. Those that outdex depends on follow. */
    bool is_compacted;
    int64_t max_message_bytes, min_compaction_lag_ms, delete_retention_ms;
};

struct topic_descriptions {
    struct topic_description *items;
    size_t count;
};

/* The caller frees it. */
char *kafka_topic_name(const char *prefix, const char *table);
/* The settings that a new topic gets: name -> text. */
json_t *kafka_topic_settings(const struct kafka_config *kafka);

/* Fills an empty list with those of the named topics that exist. */
bool kafka_describe_topics(struct kafka_client *client, struct names names, struct topic_descriptions *topics,
                           struct error *error) MUST_CHECK;
/* NULL if there is none of that name. */
struct topic_description *topic_descriptions_find(struct topic_descriptions topics, const char *name);
void topic_descriptions_finish(struct topic_descriptions *topics);

/* These succeed if it is already so. */
bool kafka_create_topic(struct kafka_client *client, const struct kafka_config *kafka, const char *topic,
                        int partitions, struct error *error) MUST_CHECK;
bool kafka_delete_topic(struct kafka_client *client, const char *topic, struct error *error) MUST_CHECK;
bool kafka_delete_group(struct kafka_client *client, const char *group, struct error *error) MUST_CHECK;

#define AUTO_TOPICS __attribute__((cleanup(topic_descriptions_finish)))
