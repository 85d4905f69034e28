/* One batch of messages from Kafka, decoded for the indexer. */
#pragma once

#include "consumer/member.h"
#include "consumer/offsets.h"

/* Zero is an empty one. */
struct intake {
    struct arrival *arrivals;
    struct kafka_origin *origins; /* one for each arrival */
    char *room;                   /* holds the keys and values that the arrivals borrow */
    rd_kafka_message_t *overflow; /* the last message, if the room was too small for it */
    size_t count, bytes;
    bool has_failed; /* after the messages that it holds, which are still good */
    struct error failure;
    const char *refused_topic; /* has a message of a newer format next */
};

/* Adds what is at hand, waiting that long for a first message. */
void intake_gather(struct intake *intake, struct member *member, int wait_ms);
/* Whether it is a sign of a backlog. */
bool intake_is_large(const struct intake *intake);
void intake_clear(struct intake *intake);
void intake_finish(struct intake *intake);
