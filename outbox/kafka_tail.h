/* Finds how far a source had got in a topic. */
#pragma once

#include "common/kafka/client.h"

struct kafka_client *kafka_tail_client(const struct kafka_config *kafka, const char *isolation, struct error *error)
    MUST_CHECK;

struct tail {
    const char *topic, *source;
    int32_t partition;
    int64_t low, high; /* its offsets, open transactions included */
    bool is_thorough;  /* look all the way back, and not only at the last messages */
};

/* Gives the version of the source's last mark in the partition, or 0 if it has none. */
bool kafka_tail_version(struct kafka_client *client, const struct tail *tail, int64_t *version, struct error *error)
    MUST_CHECK;
