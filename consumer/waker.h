/* Once its queue has been full, librdkafka fetches no more for a second, unless a request wakes it. Each request that
 * it offers blocks until the answer comes, which may be behind a fetch that waits for records. So a thread sends it. */
#pragma once

#include "common/kafka/client.h"

#include <stdatomic.h>

/* Zero is one that is idle. */
struct waker {
    struct task *task;
    atomic_bool is_busy;
    struct kafka_client *client;
    char *topic;
    int partition;
};

/* Has the partition's broker asked for more. It returns at once. */
void waker_wake(struct waker *waker, struct kafka_client *client, const char *topic, int partition);
/* This must come before the client is destroyed. */
void waker_finish(struct waker *waker);
