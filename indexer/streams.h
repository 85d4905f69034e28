/* Sorts a batch by stream, so that each build looks only at its own arrivals. */
#pragma once

#include "indexer/arrival.h"

/* In the batch's order. */
struct stream_arrivals {
    const char *stream;
    const struct arrival **items;
    size_t count;
};

struct streams {
    struct stream_arrivals *items;
    size_t count;
};

struct streams streams_of(const struct arrival *arrivals, size_t count);
/* NULL if the batch has nothing of that stream. */
const struct stream_arrivals *streams_find(const struct streams *streams, const char *stream);
void streams_finish(struct streams *streams);
