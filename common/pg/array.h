/* One-dimensional arrays in PostgreSQL's binary format. A batch is sent as one array parameter for each column, so no
 * value needs escaping. */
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
/* A value with NULL `data` is added as SQL's NULL. */
void pg_array_add(struct buffer *array, struct bytes value);
void pg_array_add_bigint(struct buffer *array, int64_t value);

size_t pg_array_count(struct bytes array);
/* Returns the next element of a text array, and advances `*at`. Set `*at` to 0 for the first element. */
struct bytes pg_array_next(struct bytes texts, size_t *at);
/* These start a new array with the distinct elements, or a slice, of `texts`, in their original order. `texts` must
 * contain no NULL. */
void pg_array_distinct(struct buffer *array, struct bytes texts);
void pg_array_slice(struct buffer *array, struct bytes texts, size_t first, size_t count);

/* A statement whose parameters are all arrays, together with the memory that it needs. */
struct array_statement {
    struct pg_statement statement;
    char **values;
    int *lengths;
};

/* Takes over the arrays' bytes, and borrows `sql`. */
struct array_statement array_statement_of(const char *sql, struct buffer *arrays, size_t count);
void array_statement_finish(struct array_statement *composed);

#define AUTO_ARRAY_STATEMENT __attribute__((cleanup(array_statement_finish)))
