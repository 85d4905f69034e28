/* The messages of the output plugin pgoutput, in version 2 of its protocol, with values as text. This touches no
 * server. */
#pragma once

#include "common/buffer.h"

enum {
    PGOUTPUT_MOST_COLUMNS = 1600
};

/* The values are the messages' first bytes. Those of other kinds have nothing that we need. */
enum pgoutput_kind {
    PGOUTPUT_BEGIN = 'B',
    PGOUTPUT_COMMIT = 'C',
    PGOUTPUT_RELATION = 'R',
    PGOUTPUT_INSERT = 'I',
    PGOUTPUT_UPDATE = 'U',
    PGOUTPUT_DELETE = 'D',
    PGOUTPUT_TRUNCATE = 'T',
    /* A large transaction is streamed in blocks while it is still open. */
    PGOUTPUT_STREAM_START = 'S',
    PGOUTPUT_STREAM_STOP = 'E',
    PGOUTPUT_STREAM_COMMIT = 'c',
    PGOUTPUT_STREAM_ABORT = 'A',
};

struct pgoutput_column {
    struct bytes text; /* its value, with no data for NULL; in a relation, its name */
    bool is_unchanged; /* an update left a large value alone, and so it is not sent */
    bool is_key;       /* in a relation: it is part of the replica identity */
};

struct pgoutput_row {
    size_t count;
    struct pgoutput_column columns[PGOUTPUT_MOST_COLUMNS];
};

/* It borrows from the bytes that it was decoded from. Only the members of its kind are set. */
struct pgoutput_message {
    enum pgoutput_kind kind;
    uint32_t xid;
    bool is_partial; /* an abort is only that of a subtransaction */
    int64_t end;     /* of a commit, in the WAL */
    int64_t time;    /* of a commit, in microseconds since 1970; a begin has it too */
    uint32_t relation;
    bool has_old;      /* a delete has; an update has if its replica identity changed, or is the whole row */
    bool is_old_whole; /* if not, only the replica identity has values */
    struct pgoutput_row old, fresh; /* a relation's columns are in `fresh` */
    struct bytes truncated;         /* see pgoutput_truncated() */
};

/* Returns false if the bytes are no message. Inside a block, rows are sent in another form. */
bool pgoutput_decode(struct bytes bytes, bool is_in_block, struct pgoutput_message *message) MUST_CHECK;
/* Gives the next of the relations that were truncated, or 0. */
uint32_t pgoutput_truncated(struct pgoutput_message *message);
