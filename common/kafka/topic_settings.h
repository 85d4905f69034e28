/* The settings that outdex asks for on a new topic, and what it makes of those that a topic has. */
#pragma once

#include "common/config/config.h"

enum {
    /* The number of ways to leave out some of our own settings. The higher ones give up what matters more. */
    TOPIC_SETTING_CHOICES = 16
};

struct topic_description {
    char *name;
    int partitions;
    json_t *settings; /* name -> text; empty if the broker will not tell. Those that outdex depends on follow. */
    bool is_compacted;
    int64_t max_message_bytes, min_compaction_lag_ms, delete_retention_ms;
};

/* Name -> text. Choice 0 has all of our own settings, and every choice has the file's. */
json_t *kafka_topic_settings(const struct kafka_config *kafka, unsigned choice);

/* Fills in the members that follow `settings`. A time that neither broker nor file tells is 0, so that readers expect
 * compaction at any moment. One that is unlimited is very long, but safe to add to a clock's. */
void topic_description_decode(struct topic_description *topic, const struct kafka_config *kafka);
