/* The definitions that `apply` stores: an index's in its stores, and a table's in its sources. The SQL routines write
 * and read them as JSON, so each struct keeps its JSON to hand back, and borrows its texts from there. */
#pragma once

#include "common/list.h"

/* A published column that an index reads. The type is the one that it has in the store. */
struct index_input {
    const char *name, *type, *source_collation;
};

struct key_column {
    const char *name;
    bool is_descending;
};

struct computed_column {
    const char *name, *sql;
};

struct index_definition {
    json_t *json;
    const char *table;             /* the source table, as schema.name */
    const char *schema, *relation; /* the index table */
    const char *topic;             /* NULL with no broker */
    const char *where;
    int partitions, hash_partitions;
    struct names identity, columns, stores;
    LIST_OF(struct index_input) inputs; /* the identity's columns come first */
    LIST_OF(struct key_column) key;
    LIST_OF(struct computed_column) compute;
};

struct table_definition {
    json_t *json;
    const char *topic; /* NULL with no broker */
    int partitions;
    struct names identity;
    struct names columns; /* those that are published */
    size_t watch_count;
    bool has_tenants;
};

struct index_definition index_definition_decode(json_t *json);
void index_definition_finish(struct index_definition *definition);

struct table_definition table_definition_decode(json_t *json);
void table_definition_finish(struct table_definition *definition);
