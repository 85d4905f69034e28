/* The parts of `outdex get`: get_lookup.c reads pages of entries, get_fetch.c follows them to their rows, and
 * get_cursor.c names a place between two pages. */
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

struct lookup {
    struct fleet *fleet;
    struct pg *guide;   /* a store that has the index. It writes the statements, and sorts */
    json_t *index;      /* from outdex.lookup_state() */
    json_t *request;    /* as outdex.lookup_plan() takes it */
    json_t *plan;       /* of the last page */
    json_t *readers;    /* source -> its outdex.reading_statements() */
    json_t *incomplete; /* the stores that have been warned of */
};

/* Finds the index in the first store that answers. The lookup takes over `request`, even on failure. */
bool lookup_init(struct lookup *lookup, struct fleet *fleet, const char *name, json_t *request, struct error *error)
    MUST_CHECK;
void lookup_finish(struct lookup *lookup);
/* The next entries in order: about `size`, or as many as fit in memory. Sets `is_last` if no others follow them. */
json_t *lookup_page(struct lookup *lookup, int64_t size, bool *is_last, struct error *error) MUST_CHECK;
/* Has the next page start after an entry. */
void lookup_pass(struct lookup *lookup, const json_t *entry);

/* Returns those of the entries that are still true, each with its row, and with its columns as they are now. If the
 * rows do not all fit in memory, it first takes some entries off the end of `entries`. */
json_t *fetch_rows(struct lookup *lookup, json_t *entries, struct error *error) MUST_CHECK;

/* The caller frees it. */
char *cursor_after(const struct lookup *lookup, const json_t *entry);
/* Has the lookup start at a cursor, if it is one that the same lookup gave. */
bool cursor_resume(struct lookup *lookup, const char *cursor, struct error *error) MUST_CHECK;

#define AUTO_LOOKUP __attribute__((cleanup(lookup_finish)))
