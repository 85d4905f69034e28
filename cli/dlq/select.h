/* Finds the dead letters that `outdex dlq` is to work on, in all stores. */
#pragma once

#include "common/pg/databases.h"

/* One dead letter, from sql/queries/dead_letters.sql. */
struct letter {
    json_t *json;
    json_t *fields; /* those that are printed */
    int64_t id;
    const char *source, *sqlstate, *error, *parked_at;
    json_t *identity;                /* column -> text */
    json_t *place;                   /* {source, digest}, which orders the letters */
    const char *cause;               /* the error, less what differs from row to row */
    const char *key_hex, *value_hex; /* only with `with_record` */
};

/* A page of letters, all of one index. */
struct letters {
    struct letter *items;
    size_t count;
};

struct selection {
    struct databases *databases;
    struct applied_indexes indexes;
    json_t *filter; /* as the query takes it */
    bool with_record, as_json;
};

typedef bool letters_visitor(void *context, struct applied_index *index, struct letters letters, struct error *error);

/* Visits the selected letters in pages that are never empty. One that several stores hold is visited once. */
bool letters_visit(const struct selection *selection, letters_visitor *visit, void *context, struct error *error)
    MUST_CHECK;
/* Fills an empty list with what is parked now under the ids of a page. */
bool letters_remaining(const struct selection *selection, const struct applied_index *index, struct letters letters,
                       struct letters *remaining, struct error *error) MUST_CHECK;
void letters_finish(struct letters *letters);

/* Whether the letter names a row that a source of its index could publish again. */
bool letter_has_row(const struct applied_index *index, const struct letter *letter);

#define AUTO_LETTERS __attribute__((cleanup(letters_finish)))
