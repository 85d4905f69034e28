#include "consumer/offsets.h"

#include "common/clock.h"

enum {
    /* Below these, a topic's settings would make an idle second or a little clock skew look like a danger. */
    SHORTEST_RETENTION_MS = 2000,
    SHORTEST_COMPACTION_LAG_MS = 5000,
    /* A replay meets old gaps, whose deletes concern rows that it never saw. They do no harm unless it is slow. */
    REPLAY_GRACE_MS = 60000,
};

/* Several sources leave several markers in a row. If it is not known how long deletes are kept, every pause after those
 * would look like a loss. But a mark follows each delete, and only a later mark can have it compacted away. So no
 * delete is missing just before a message that is too young for compaction. */
static bool is_gap_of_markers(const struct kafka_origin *origin)
{
    return !origin->topic->delete_retention_ms &&
           origin->received_ms - origin->published_ms < SHORTEST_COMPACTION_LAG_MS / 2;
}

static enum continuity advance(const struct origin *base, bool is_built, struct position *position)
{
    const struct kafka_origin *origin = (const struct kafka_origin *)base;
    int64_t deletes_kept_since =
        origin->received_ms - greatest(origin->topic->delete_retention_ms, SHORTEST_RETENTION_MS);

    if (base->address < position->offset)
        return CONTINUITY_ALREADY_READ;
    /* A transaction's marker leaves a gap of one offset. A wider one may be where compaction removed a delete. */
    bool has_gap = base->address > position->offset + 1 && !is_gap_of_markers(origin);
    bool is_broken =
        has_gap && position->time && position->time < deletes_kept_since - (is_built ? 0 : REPLAY_GRACE_MS);

    position->offset = base->address + 1;
    position->time = position->time ? greatest(position->time, least(origin->published_ms, origin->received_ms))
                                    : origin->received_ms;
    return is_broken ? CONTINUITY_BROKEN : CONTINUITY_UNBROKEN;
}

/* While a mark is too young to be compacted, so is all after it, and nothing can have replaced the messages that its
 * link names. Half the time leaves room for clocks that differ. A build in service reads new marks within moments, so
 * it judges those whatever the topic's settings. */
static bool keeps_links(const struct origin *base, bool is_built)
{
    const struct kafka_origin *origin = (const struct kafka_origin *)base;
    int64_t safe_ms = greatest(origin->topic->min_compaction_lag_ms, is_built ? SHORTEST_COMPACTION_LAG_MS : 0);

    return origin->received_ms - origin->published_ms < safe_ms / 2;
}

struct kafka_origin kafka_origin_of(const struct topic_description *topic, int64_t offset, int64_t published_ms,
                                    int64_t received_ms)
{
    return (struct kafka_origin){{advance, keeps_links, offset}, topic, published_ms, received_ms};
}

bool kafka_origin_may_be_compacted(const struct kafka_origin *origin)
{
    return origin->received_ms - origin->published_ms >
           greatest(origin->topic->min_compaction_lag_ms, SHORTEST_COMPACTION_LAG_MS);
}

const char *offset_range_fit(void *range, struct position *position)
{
    struct offset_range *held = range;
    bool is_lost = position->offset >= 0 && (position->offset < held->low || position->offset > held->high);

    if (position->offset < 0 || is_lost)
        position->offset = is_lost ? held->low : held->high;
    held->first_wanted = least(held->first_wanted, position->offset);
    return is_lost ? "no longer holds the next record to read" : NULL;
}
