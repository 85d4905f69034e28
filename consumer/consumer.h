/* A member of one of a store's two consumer groups: it feeds its share of the partitions to an indexer. */
#pragma once

#include "indexer/indexer.h"

struct consumer;

/* The scope is INDEXER_BUILT or INDEXER_BUILDING. */
struct consumer *consumer_start(const struct config *config, struct maintenance *maintenance, enum indexer_scope scope);
/* Call it after stop_request(). */
void consumer_stop(struct consumer *consumer);
