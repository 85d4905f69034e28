/* A YAML file as a tree that remembers its lines. It knows nothing of our settings. */
#pragma once

#include "common/mistakes.h"

#include <wchar.h>

enum {
    DOCUMENT_MAX_BYTES = 1 << 20,
    DOCUMENT_MAX_EXPANDED_BYTES = 8 << 20, /* with every alias written out */
    DOCUMENT_MAX_DEPTH = 16,
    DOCUMENT_MAX_NAME_BYTES = 255,
};

enum node_kind {
    NODE_SCALAR,
    NODE_LIST,
    NODE_MAP,
};

struct node {
    enum node_kind kind;
    int line;
    const char *text;    /* of a scalar: UTF-8 */
    bool unquoted;       /* a scalar with neither quotes nor a block indicator */
    const wchar_t *rest; /* what follows a scalar in the file */
    struct member {
        const struct node *key; /* a scalar; NULL in a list */
        const struct node *value;
    } * members;
    size_t count;
    struct mistakes *mistakes; /* of a list or a map: where those in its members go */
};

struct document;

/* Aliases and merge keys (`<<`) are resolved. Repeated keys are kept. On failure returns NULL. */
struct document *document_load(const char *path, struct mistakes *mistakes, struct error *error) MUST_CHECK;
void document_destroy(struct document *document);
const struct node *document_root(const struct document *document);

/* Nothing, `~` or `null`. */
bool node_is_null(const struct node *node);
