/* Reads the entries that a lookup asks for, in pages, from every store that may have some. */
#pragma once

#include "common/pg/databases.h"

/* An entry is a list of texts and nulls. */
enum {
    ENTRY_POSITION, /* in the lookup's order, as a JSON list */
    ENTRY_KEY,      /* its row's, as in the outbox */
    ENTRY_CLAIM,    /* what must still be true of its row */
    ENTRY_SOURCE,
    ENTRY_VERSION,
    ENTRY_COLUMNS, /* the first of the definition's. After the last, fetch_rows() adds the row, as an object */
};

/* What one store says of the index, from outdex.lookup_state(). */
struct lookup_state {
    json_t *json;
    const char *name, *problem; /* no name: the store has no such index */
    const char *shape;          /* the same in all stores that hold parts of the same definition */
    bool is_built, is_complete;
};

/* The statements for one page, from outdex.lookup_plan(). */
struct lookup_plan {
    json_t *json;
    struct names stores;
    const char *page_sql, *merge_sql, *confirm_sql;
};

struct lookup {
    struct databases *databases;
    struct pg *planner; /* a store that has the index. It writes the statements, and sorts */
    struct lookup_state index;
    struct index_definition definition;
    json_t *request; /* as outdex.lookup_plan() takes it */
    struct lookup_plan plan;
    json_t *fetch_sql;          /* source -> the statement that reads its rows */
    struct names warned_stores; /* those whose part is known to be incomplete */
};

/* Finds the index in the first store that answers. The lookup takes over `request`, even on failure. */
bool lookup_init(struct lookup *lookup, struct databases *databases, const char *name, json_t *request,
                 struct error *error) MUST_CHECK;
void lookup_finish(struct lookup *lookup);
/* The next entries in order: about `size`, or as many as fit in memory. Sets `is_last` if no others follow them. */
json_t *lookup_page(struct lookup *lookup, int64_t size, bool *is_last, struct error *error) MUST_CHECK;
/* Has the next page start after an entry. */
void lookup_pass(struct lookup *lookup, const json_t *entry);

#define AUTO_LOOKUP __attribute__((cleanup(lookup_finish)))
