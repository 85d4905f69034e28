#include "common/pg/array.h"

#include "common/key_table.h"

#include <endian.h>

/* The header is five words: dimensions, flags, element type, count and lower bound. */
enum {
    COUNT_AT = 3 * sizeof(uint32_t),
    HEADER_BYTES = 5 * sizeof(uint32_t)
};

void pg_array_start(struct buffer *array, enum pg_element element)
{
    const uint32_t header[] = {htobe32(1), 0, htobe32(element), 0, htobe32(1)};

    buffer_truncate(array, 0);
    buffer_append(array, header, sizeof header);
}

size_t pg_array_count(struct bytes array)
{
    uint32_t count = 0;

    if (array.length >= COUNT_AT + sizeof count) /* the server sends an empty array with no dimension */
        memcpy(&count, array.data + COUNT_AT, sizeof count);
    return be32toh(count);
}

void pg_array_add(struct buffer *array, struct bytes value)
{
    uint32_t count = htobe32((uint32_t)pg_array_count(buffer_bytes(array)) + 1);
    uint32_t length = value.data ? htobe32((uint32_t)value.length) : UINT32_MAX;

    memcpy(array->data + COUNT_AT, &count, sizeof count);
    buffer_append(array, &length, sizeof length);
    if (value.data)
        buffer_append(array, value.data, value.length);
}

void pg_array_add_bigint(struct buffer *array, int64_t value)
{
    uint64_t encoded = htobe64((uint64_t)value);

    pg_array_add(array, (struct bytes){(const char *)&encoded, sizeof encoded});
}

struct bytes pg_array_next(struct bytes texts, size_t *at)
{
    uint32_t length = 0;

    *at = *at ? *at : HEADER_BYTES;
    memcpy(&length, texts.data + *at, sizeof length);
    *at += sizeof length;
    if (length == UINT32_MAX)
        return (struct bytes){0};
    *at += be32toh(length);
    return (struct bytes){texts.data + *at - be32toh(length), be32toh(length)};
}

void pg_array_distinct(struct buffer *array, struct bytes texts)
{
    struct key_table seen = key_table_for(pg_array_count(texts));

    pg_array_start(array, PG_ELEMENT_TEXT);
    for (size_t at = HEADER_BYTES; at < texts.length;) {
        struct bytes text = pg_array_next(texts, &at);

        if (!(*key_table_number(&seen, text))++)
            pg_array_add(array, text);
    }
    key_table_finish(&seen);
}

void pg_array_slice(struct buffer *array, struct bytes texts, size_t first, size_t count)
{
    pg_array_start(array, PG_ELEMENT_TEXT);
    for (size_t at = HEADER_BYTES, place = 0; at < texts.length && place < first + count; place++) {
        struct bytes text = pg_array_next(texts, &at);

        if (place >= first)
            pg_array_add(array, text);
    }
}

struct array_statement array_statement_of(const char *sql, struct buffer *arrays, size_t count)
{
    char **values = allocate(count, sizeof *values);
    int *lengths = allocate(2 * count, sizeof *lengths), *formats = lengths + count;

    for (size_t i = 0; i < count; i++) {
        values[i] = arrays[i].data;
        lengths[i] = (int)arrays[i].length;
        formats[i] = 1;
        arrays[i] = (struct buffer){0};
    }
    return (struct array_statement){
        {sql, (int)count, (const char *const *)values, lengths, .formats = formats}, values, lengths};
}

void array_statement_finish(struct array_statement *composed)
{
    for (int i = 0; i < composed->statement.count; i++)
        free(composed->values[i]);
    free(composed->values);
    free(composed->lengths);
}
