/* Finds the dead letters that the arguments of `outdex dlq` select, in all stores. */
#pragma once

#include "common/pg/databases.h"

/* One dead letter, from outdex.dead_letter_page(). */
struct dlq_item {
    json_t *json;
    json_t *fields; /* the fields that are printed */
    int64_t id;
    const char *source, *sqlstate, *error, *parked_at;
    json_t *identity;                /* column -> text */
    json_t *place;                   /* {source, digest}: the sort key, used for paging */
    const char *cause;               /* the error, without the parts that differ from row to row */
    const char *key_hex, *value_hex; /* only with `with_record` */
    bool is_hidden;                  /* this role may not see its identity or its error */
};

/* A page of dead letters, all from one index. */
struct dlq_page {
    struct dlq_item *items;
    size_t count;
};

struct selection {
    struct databases *databases;
    struct applied_indexes indexes;
    json_t *filter; /* as the query takes it */
    bool with_record, as_json;
};

typedef bool dlq_visitor(void *context, struct applied_index *index, struct dlq_page page, struct error *error);

/* Calls `visit` for each non-empty page of the selection. A dead letter that several stores hold is visited once. */
bool dlq_visit(const struct selection *selection, dlq_visitor *visit, void *context, struct error *error) MUST_CHECK;
/* Fills the empty `remaining` with those dead letters of `page` that are still parked. */
bool dlq_remaining(const struct selection *selection, const struct applied_index *index, struct dlq_page page,
                   struct dlq_page *remaining, struct error *error) MUST_CHECK;
void dlq_page_finish(struct dlq_page *page);

/* Whether the dead letter identifies a row that one of the index's sources could publish again. */
bool dlq_item_has_row(const struct applied_index *index, const struct dlq_item *item);

#define AUTO_DLQ_PAGE __attribute__((cleanup(dlq_page_finish)))
