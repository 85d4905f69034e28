/* For commands: connections to the file's sources and stores, each opened on first use, and a list of the indexes that
 * have been applied to them. */
#pragma once

#include "common/pg/schema.h"
#include "common/record/definition.h"

struct databases {
    const struct config *config;
    const char *purpose;
    struct pg **connections; /* the sources', then the stores' */
};

/* An index as it was last applied, which may differ from what the file says now. */
struct applied_index {
    char *name;
    json_t *json;                       /* owns the names of the sources */
    struct index_definition definition; /* of the live build in its first store */
    struct names sources;
    struct names stores; /* the first of them keeps the state of its export */
    bool has_export;
    int64_t dead_letters; /* negative until await_indexes() has counted them */
    char *left_out;       /* set by await_indexes() to a tenant that it could not wait for */
};

struct applied_indexes {
    struct applied_index *items;
    size_t count;
};

struct databases databases_of(const struct config *config, const char *purpose);
void databases_finish(struct databases *databases);

/* The connection stays open until databases_finish(). These return NULL on failure. */
struct pg *databases_source(struct databases *databases, const char *name, struct error *error) MUST_CHECK;
struct pg *databases_store(struct databases *databases, const char *name, struct error *error) MUST_CHECK;

/* Fills the empty list `indexes` with the named indexes, or with all indexes if `names` is empty. An unknown name is a
 * usage error. Only the stores that the file assigns to these indexes need to be up. */
bool databases_indexes(struct databases *databases, struct names names, struct applied_indexes *indexes,
                       struct error *error) MUST_CHECK;
void applied_indexes_finish(struct applied_indexes *indexes);

#define AUTO_DATABASES __attribute__((cleanup(databases_finish)))
#define AUTO_INDEXES __attribute__((cleanup(applied_indexes_finish)))
