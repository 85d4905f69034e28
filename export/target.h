/* A service that an index is exported to. It has a table of entities, each under a partition key and a row key. To add
 * another kind of service, implement `struct target`, and add a line to kinds.c and to common/config/exports.c. */
#pragma once

#include "common/config/config.h"

/* Types and values are as PostgreSQL writes them. A column that is NULL has no property. */
struct property {
    const char *name, *type, *text;
};

/* The keys have only ASCII letters and digits, the signs !-:_~ and the characters U+0370 to U+D7FF. They sort as the
 * index does, in UTF-8 and in UTF-16. */
struct entity {
    const char *partition_key, *row_key;
    bool is_gone;
    LIST_OF(struct property) properties;
};

enum write_outcome {
    WRITE_UNSENT, /* it is certain to have had no effect */
    WRITE_DONE,
    WRITE_REFUSED, /* the store cannot hold this entity */
    WRITE_UNKNOWN, /* it may have had its effect, or may yet */
};

struct entity_write {
    struct entity entity;
    enum write_outcome outcome;
    char *cause; /* of a refusal; the caller frees it */
};

enum owner_mark {
    MARK_NONE,
    MARK_OURS,
    MARK_ANOTHERS, /* another export wrote it */
};

struct found_entity {
    char *partition_key, *row_key;
    char *content; /* as content_of() would give it */
    enum owner_mark mark;
};

/* A zeroed struct is an empty last page. */
struct found_page {
    LIST_OF(struct found_entity) entities;
    char *cursor; /* NULL in the last page. An empty page need not be the last */
};

/* No error of these functions may quote a secret. */
struct target {
    /* Writes or deletes each entity. They come in the order of their keys. It fails unless all are done or refused. */
    bool (*write)(struct target *target, struct entity_write *writes, size_t count, struct error *error);
    /* Fills an empty page with up to `most` entities, and the caller finishes it. `cursor` is NULL for the first
     * page. */
    bool (*scan)(struct target *target, const char *cursor, size_t most, struct found_page *page, struct error *error);
    bool (*create_table)(struct target *target, struct error *error);
    /* Returns a text that is equal for two entities if the service would hold the same for both. The caller frees
     * it. */
    char *(*content_of)(const struct target *target, const struct entity *entity);
    void (*destroy)(struct target *target);

    char *address; /* tells this table from any other, and has no secret */
    /* These say more of the last failure. */
    bool lacks_table, is_anothers;
    int64_t retry_after_ms;
};

struct target_settings {
    const struct export_config *export;
    const char *table;
    const char *owner; /* the mark on each entity, which names the index and its installation */
    /* A long call runs this now and then, unless it is NULL, and gives up if it returns false. */
    bool (*goes_on)(void *context);
    void *context;
};

void found_page_finish(struct found_page *page);

static inline void target_destroy_at_exit(struct target **target)
{
    if (*target)
        (*target)->destroy(*target);
}

#define AUTO_TARGET __attribute__((cleanup(target_destroy_at_exit)))
#define AUTO_FOUND_PAGE __attribute__((cleanup(found_page_finish)))
