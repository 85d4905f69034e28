/* Finds how far a source had got in a topic. */
#pragma once

#include "common/kafka/client.h"
#include "outbox/rivals.h"

struct kafka_client *kafka_tail_client(const struct kafka_config *kafka, const char *isolation, struct error *error)
    MUST_CHECK;

struct tail {
    const char *topic, *source;
    int32_t partition;
    int64_t low, high; /* its offsets, open transactions included */
    bool is_thorough;  /* look all the way back, and not only at the last messages */
};

/* Gives the source's last mark in the partition, or zero if it has none. */
bool kafka_tail_mark(struct kafka_client *client, const struct tail *tail, struct newest_mark *mark,
                     struct error *error) MUST_CHECK;

/* The stage of find_mark_in_topics(). The client should read what is uncommitted. Topics that do not exist are passed
 * over. */
struct watched_topics {
    struct kafka_client *client;
    struct names names;
};

mark_finder find_mark_in_topics;
