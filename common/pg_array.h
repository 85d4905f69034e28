/* One-dimensional arrays in PostgreSQL's binary form: a batch travels as one parameter for each column, unescaped. */
#pragma once

#include "common/buffer.h"

/* The values are PostgreSQL's type ids. */
enum pg_element {
    PG_ELEMENT_BYTEA = 17,
    PG_ELEMENT_BIGINT = 20,
    PG_ELEMENT_TEXT = 25,
};

/* Empties the buffer and starts an array in it. */
void pg_array_start(struct buffer *array, enum pg_element element);
/* Bytes with no data are NULL. */
void pg_array_add(struct buffer *array, struct bytes value);
void pg_array_add_bigint(struct buffer *array, int64_t value);

size_t pg_array_count(struct bytes array);
/* Starts an array with the texts of another, which has no NULL, each once and in their order. */
void pg_array_distinct(struct buffer *array, struct bytes texts);
