/* One-dimensional arrays in PostgreSQL's binary form: a batch travels as one parameter for each column, unescaped. */
#pragma once

#include "common/pg/pg.h"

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
/* Gives the array's next text, and moves `*at` on. That starts as 0. */
struct bytes pg_array_next(struct bytes texts, size_t *at);
/* These start an array with texts of another, which has no NULL: each once, or some. The order stays. */
void pg_array_distinct(struct buffer *array, struct bytes texts);
void pg_array_slice(struct buffer *array, struct bytes texts, size_t first, size_t count);

/* Runs a statement whose parameters are these arrays, and frees them. `number` gets its first value. */
bool pg_run_arrays(struct pg *pg, const char *sql, struct buffer *arrays, size_t count, int deadline_seconds,
                   int64_t *number, struct error *error) MUST_CHECK;
