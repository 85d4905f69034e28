/* A mark is a message in which a relay says how far it has published one table of its source. Every message of that
 * source with a lower version came before it. Compaction keeps only the last mark, so each mark has all that a reader
 * needs. Times are the source's, in microseconds since 1970. */
#pragma once

#include "common/buffer.h"
#include "common/list.h"

/* A column that cannot be published has a `fault`, which says why, in place of a type. */
struct published_column {
    const char *name, *type, *collation, *fault;
};

struct published_columns {
    struct published_column *items;
    size_t count;
};

/* A type that is not built in, or a definition that a store must share. See outdex.describe_types() and
 * outdex.describe_definitions(). */
struct described_type {
    const char *name, *description;
};

struct described_types {
    struct described_type *items;
    size_t count;
};

/* What must have come before a mark in its lane. A reader that has seen less has lost records. A zeroed link asks for
 * nothing. */
struct mark_link {
    int64_t previous; /* the version of the source's last mark there, or a lower one */
    int64_t records;  /* how many records of the source came since that mark */
    int64_t copies;   /* how many lanes get this mark. It only helps a reader to form batches */
};

struct mark {
    struct mark_link link;
    int64_t sent;
    const char *lineage;   /* of the database that sent it; NULL from schema version 1 */
    int64_t lineage_since; /* tokens of other lineages are covered only if their moments are below this */
    const char *origin;    /* that database and its addresses, as in peer_view.h; NULL before schema version 4 */
    /* Unless the snapshot is NULL, the mark covers it: all transactions that it sees, and all that had committed by
     * this time, came before the mark. */
    const char *snapshot;
    int64_t time;
    int64_t as_of; /* a version that was given out before the snapshot was taken. Unlike the time, it never goes back */

    int64_t sweep; /* the first version of the last complete full refill. Older rows no longer exist */
    int64_t log;   /* changes when the sink has lost records */
    bool is_refilling;
    int64_t resync_done, resync_total; /* the rows of that full refill, under their names in the message */
    int64_t oldest_change;             /* in this delivery, or 0 */

    struct names identity;
    struct published_columns columns;
    struct described_types types;
    struct names pending; /* the columns that older records still lack */
    /* Tenant -> the columns for which its records may be out of date, or NULL. The snapshot and the sweep do not
     * speak for such a tenant in an index that reads one of those. */
    json_t *left_out;
    const char *problem; /* why the table cannot be published at all, or NULL */
};

/* Reads the members `columns`, `collations` and `faults`, which a mark shares with a table's layout in its source. */
struct published_columns published_columns_decode(const json_t *json);
/* Gives a column with nothing in it if there is none of that name. */
struct published_column published_column(struct published_columns columns, const char *name);

struct described_types described_types_decode(const json_t *json);

/* Returns NULL if the JSON is no well-formed mark. The mark borrows its texts from there. */
struct mark *mark_decode(json_t *json);
void mark_destroy(struct mark *mark);

/* The key and the value of a mark's message. The caller frees them. */
char *mark_key(const char *source);
char *mark_encode(const struct mark *mark);
/* Writes an encoded mark with a link added, since the link differs from lane to lane and the rest does not. */
void mark_write_linked(struct buffer *out, struct bytes encoded, struct mark_link link);
