/* One batch of messages from Kafka, decoded for the indexer. */
#pragma once

#include "consumer/member.h"
#include "consumer/offsets.h"

/* A zeroed struct is an empty batch. */
struct intake {
    struct arrival *arrivals;
    struct kafka_origin *origins; /* one for each arrival */
    char *room;                   /* holds the keys and values that the arrivals borrow */
    rd_kafka_message_t *overflow; /* the last message, if the room was too small for it */
    struct field_room field_room; /* for the arrivals' decoded fields. It is in the same allocation as `room` */
    size_t count, bytes;
    bool has_failed; /* the messages before the failure are still good */
    struct error failure;
    const char *refused_topic; /* the topic whose next message has a newer format, if that is the failure */
};

/* Adds the messages that librdkafka has ready. If the batch is empty, it waits up to `wait_ms` for the first.
 *
 * The partitions of one delivery arrive one by one. With a `wait_ms`, it also waits briefly for the rest of a delivery,
 * since a batch for each partition would cost the store several times as much, and would hold up the last of them. */
void intake_gather(struct intake *intake, struct member *member, int wait_ms);
/* Whether the batch is so large that there is probably a backlog. */
bool intake_is_large(const struct intake *intake);
void intake_clear(struct intake *intake);
void intake_finish(struct intake *intake);
