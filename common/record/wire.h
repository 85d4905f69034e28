/* The messages between relay and indexer, with or without a broker. docs/message-format.md specifies them. */
#pragma once

#include "common/error.h"
#include "common/record/fields.h"
#include "common/record/mark.h"

#define WIRE_FORMAT "1"
#define WIRE_FORMAT_HEADER "outdex-format"
#define WIRE_VERSION_HEADER "outdex-version"
#define WIRE_KIND_HEADER "outdex-kind"

/* The limit on one message's key and value together. */
enum {
    WIRE_MOST_BYTES = 8 << 20
};

/* The version of a delete whose key is from a time when the identity had other columns or types. Such a delete only
 * clears the topic. Workers ignore it, because "007" would otherwise delete the entry of the row whose key is now 7. */
enum {
    WIRE_OBSOLETE_VERSION = 1
};

enum record_kind {
    RECORD_ROW,
    RECORD_DELETE,
    RECORD_ERROR,   /* stands in for a row that could not be published or read */
    RECORD_MARK,    /* a high-water mark */
    RECORD_GARBLED, /* a message so malformed that it names no row */
};

/* A message as it travels. All of it is borrowed. */
struct message {
    struct bytes key, value;
    struct bytes format, version, kind; /* the headers */
};

struct row_failure {
    const char *sqlstate, *message;
};

/* A decoded message. An error message that carries the row's other columns becomes a RECORD_ROW with `failed` set. */
struct record {
    enum record_kind kind;
    bool undecodable; /* the error was found here, and not sent by the relay */
    bool owns_fields; /* false if the fields are in a field_room */
    int64_t version;
    const char *source;   /* NULL if garbled */
    struct field *fields; /* the identity's columns, and then a row's others */
    size_t identity_count, field_count;
    struct mark *mark;            /* of a mark */
    const char *error, *sqlstate; /* of an error, or of a garbled record */
    const json_t *failed;         /* column -> wire_failure(), for the columns that a row lacks */
    json_t *json;                 /* owns the texts of a mark or an error */
    struct bytes key, value;
};

/* The unused rest of a block from malloc(), in which the records of a batch keep their fields side by side. A batch is
 * read several times, and with a block for each record, nearly every access would miss the CPU's cache. */
struct field_room {
    char *next;
    size_t left;
};

/* The value of the kind header: NULL for rows and deletes. */
const char *wire_kind_header(enum record_kind kind);

/* One member of an error's `failed`. */
json_t *wire_failure(const char *sqlstate, const char *message);
/* Writes an error's value. `failed` is column -> wire_failure(), and `row` the other columns as a row's value. Both are
 * left out if `failed` is NULL. */
void wire_write_error(struct buffer *out, const struct row_failure *cause, json_t *failed, struct bytes row);
/* Why one of a row's columns could not be published. It has no message if the column did not fail. */
struct row_failure record_column_failure(const struct record *record, const char *column);

/* Fails only on a message of a newer format. One that is merely malformed becomes an error or garbled record. The
 * record borrows the message's key and value. It also borrows from `room`, unless that is NULL or too small. */
bool wire_decode(const struct message *message, struct field_room *room, struct record *record, struct error *error)
    MUST_CHECK;
/* The same for a message that never left this process. */
void wire_decode_parts(enum record_kind kind, int64_t version, struct bytes key, struct bytes value,
                       struct field_room *room, struct record *record);
void record_finish(struct record *record);

/* NULL if the record has no such column. It looks at `*place` first, and leaves there the place where it found it,
 * since the next record most likely has its columns in the same order. */
const struct field *record_field(const struct record *record, struct bytes name, size_t *place);
