/* One batch of messages from Kafka, decoded for the indexer. */
#pragma once

#include "consumer/member.h"

/* Zero is an empty one. */
struct intake {
    struct arrival *arrivals;
    rd_kafka_message_t **messages; /* which the arrivals borrow from */
    size_t count, bytes;
    const char *refused_topic; /* has a message of a newer format next */
};

/* Waits briefly for a first message, and takes what else is at hand. On failure, what it has gathered is still good. */
bool intake_gather(struct intake *intake, struct member *member, struct error *error) MUST_CHECK;
bool intake_is_full(const struct intake *intake);
void intake_clear(struct intake *intake);
void intake_finish(struct intake *intake);
