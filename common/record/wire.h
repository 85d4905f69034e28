/* The messages between relay and indexer, with or without a broker. docs/message-format.md specifies them. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#define WIRE_FORMAT "1"
#define WIRE_FORMAT_HEADER "outdex-format"
#define WIRE_VERSION_HEADER "outdex-version"
#define WIRE_KIND_HEADER "outdex-kind"

enum {
    WIRE_MOST_BYTES = 8 << 20
}; /* of one message's key and value together */

enum record_kind {
    RECORD_ROW,
    RECORD_DELETE,
    RECORD_ERROR,   /* stands in for a row that could not be published or read */
    RECORD_MARK,    /* a high-water mark */
    RECORD_GARBLED, /* not even its row can be told */
};

/* A message as it travels. All of it is borrowed. */
struct message {
    struct bytes key, value;
    struct bytes format, version, kind; /* the headers */
};

struct field {
    struct bytes name, text; /* no data is NULL */
};

struct record {
    enum record_kind kind;
    int64_t version;
    const char *source;   /* NULL if garbled */
    struct field *fields; /* the identity's columns, and then a row's others */
    size_t identity_count, field_count;
    json_t *body;     /* a mark's fields, or {error, sqlstate} */
    bool undecodable; /* the error is ours, not the relay's */
    struct bytes key, value;
};

/* The value of the kind header: NULL for rows and deletes. */
const char *wire_kind_header(enum record_kind kind);
/* The caller frees these two. */
char *wire_mark_key(const char *source);
char *wire_error_value(const char *sqlstate, const char *message);

/* Fails only on a message of a newer format. One that is merely malformed becomes an error or garbled record. The
 * record borrows the message's key and value. */
bool wire_decode(const struct message *message, struct record *record, struct error *error) MUST_CHECK;
/* The same for a message that never left this process. */
void wire_decode_parts(enum record_kind kind, int64_t version, struct bytes key, struct bytes value,
                       struct record *record);
void record_finish(struct record *record);

/* NULL if the record has no such column. Looking is quickest at the place where an earlier record had it. */
const struct field *record_field(const struct record *record, struct bytes name, size_t likely_place);
