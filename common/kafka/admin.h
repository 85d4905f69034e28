/* Making one request to the admin API, and waiting for its answer. */
#pragma once

#include "common/kafka/client.h"

static inline void event_destroy_at_exit(rd_kafka_event_t **event)
{
    rd_kafka_event_destroy(*event);
}

#define AUTO_EVENT __attribute__((cleanup(event_destroy_at_exit)))

struct request {
    struct kafka_client *client;
    rd_kafka_t *handle;
    rd_kafka_queue_t *queue;
    rd_kafka_AdminOptions_t *options;
};

struct request request_begin(struct kafka_client *client);
/* Waits for the answer, and frees the request. NULL if none came. */
rd_kafka_event_t *request_answer(struct request *request);
bool request_check(struct kafka_client *client, rd_kafka_event_t *answer, const char *attempt, struct error *error)
    MUST_CHECK;
/* Both of those. NULL is any failure. */
rd_kafka_event_t *request_end(struct request *request, const char *attempt, struct error *error) MUST_CHECK;

/* Whether the broker will not do a thing, as opposed to cannot just now. */
bool request_is_refused(rd_kafka_resp_err_t code);
