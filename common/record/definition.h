/* The definitions that `apply` stores: an index's in its stores, and a table's in its sources. They travel as JSON, so
 * each struct keeps its JSON to hand back, and borrows its texts from there. sql/migrations/004_store_definitions.sql
 * has the shape of an index's definition. */
#pragma once

#include "common/list.h"

/* What outdex.type_fits() says of a type that a source has for an input, compared with the input's type. */
struct compared_type {
    char *name;
    bool fits;     /* the input's type holds all of its values */
    bool is_wider; /* it holds all values of the input's type */
};

/* A published column that an index reads. The type is the one that it has in the store. */
struct index_input {
    const char *name, *type, *source_collation;
    LIST_OF(struct compared_type) other_types; /* empty until indexer/source_types.c fills it */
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
    bool is_unique;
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
    bool has_tenants;
};

struct index_definition index_definition_decode(json_t *json);
void index_definition_finish(struct index_definition *definition);

/* NULL if the type has not been compared with the input's. */
const struct compared_type *index_input_compared(const struct index_input *input, const char *type);

struct table_definition table_definition_decode(json_t *json);
void table_definition_finish(struct table_definition *definition);
