#include "indexer/last_good.h"

#include "common/record/wire.h"

#include <pthread.h>

enum {
    MOST_BYTES = 64 << 10
};

struct kept_record {
    char *index;
    struct buffer key, value;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_OF(struct kept_record) kept;

static struct kept_record *kept_for(const struct build *build)
{
    each (record, kept)
        if (text_equal(record->index, build->index))
            return record;
    return list_add(kept, (struct kept_record){.index = text_copy(build->index)});
}

static void replace(struct buffer *copy, struct bytes bytes)
{
    copy->length = 0;
    buffer_append(copy, bytes.data, bytes.length);
}

void last_good_keep(const struct build *build, const struct change *changes, size_t count)
{
    for (const struct change *change = changes; change < changes + count; change++) {
        const struct record *record = &change->arrival->record;

        /* A late record may have been passed over without being evaluated. */
        if (record->kind != RECORD_ROW || record->failed || change->flags & CHANGE_IS_LATE ||
            record->value.length > MOST_BYTES)
            continue;
        pthread_mutex_lock(&lock);
        struct kept_record *place = kept_for(build);
        replace(&place->key, record->key);
        replace(&place->value, record->value);
        pthread_mutex_unlock(&lock);
        return;
    }
}

bool last_good_find(const struct build *build, struct last_good *good)
{
    *good = (struct last_good){0};
    pthread_mutex_lock(&lock);
    const struct kept_record *place = kept_for(build);
    if (place->key.length) {
        replace(&good->key, buffer_bytes(&place->key));
        replace(&good->value, buffer_bytes(&place->value));
    }
    pthread_mutex_unlock(&lock);
    if (!good->key.length)
        return false;
    wire_decode_parts(RECORD_ROW, 1, buffer_bytes(&good->key), buffer_bytes(&good->value), NULL, &good->arrival.record);
    for (size_t i = 0; i < build->definition.inputs.count; i++)
        if (!build_input(build, &good->arrival.record, i))
            return false;
    return true;
}

void last_good_finish(struct last_good *good)
{
    record_finish(&good->arrival.record);
    buffer_finish(&good->key);
    buffer_finish(&good->value);
}
