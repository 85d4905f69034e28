/* A build, and the state of one indexer's writing to it. */
#pragma once

#include "common/retry.h"
#include "indexer/write.h"

struct target {
    struct build build;
    char *subject;
    bool is_in_scope, is_paused;
    struct retry retry;
    int64_t parking_logged_at;

    /* These describe the latest batch. */
    struct admission admission; /* empty unless the target is active */
    size_t written;             /* so many of the admission's changes, the first ones, have been committed ahead */
    struct write_counts counts_ahead, counts;
};

/* The changes that have not been committed ahead, and their number. */
static inline struct change *target_changes(const struct target *target)
{
    return target->admission.changes.items + target->written;
}

static inline size_t target_left(const struct target *target)
{
    return target->admission.changes.count - target->written;
}

struct targets {
    struct target *items;
    size_t count;
};
