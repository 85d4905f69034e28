/* Readable output on stdout. What a database holds must not be able to forge a line, or to steer a terminal. */
#pragma once

#include "common/buffer.h"

/* Aligned columns. The first rows are held back to set the widths, and the rest are printed as they come. */
struct table {
    json_t *held; /* the headings, then rows; NULL once they are printed */
    size_t held_bytes;
    size_t *widths;
};

/* These take over their list, whose items are texts, integers or nulls. A table with no rows prints nothing. */
struct table table_of(json_t *headings);
void table_add(struct table *table, json_t *cells);
/* Prints what is still held. */
void table_finish(struct table *table);

/* Appends the text, with control characters and bytes that are not UTF-8 escaped. Returns its width in columns. */
size_t append_readable(struct buffer *out, struct bytes text);
/* Prints the text in that way, and ends the line. */
void print_readable(const char *format, ...) PRINTF_LIKE(1, 2);
void print_json_line(const json_t *value);

#define AUTO_TABLE __attribute__((cleanup(table_finish)))
