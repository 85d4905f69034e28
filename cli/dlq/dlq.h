/* The parts of `outdex dlq`: dlq_select.c finds dead letters, dlq_report.c prints them, and dlq_mend.c retries and
 * discards them. A letter is an object as in sql/queries/dead_letters.sql. */
#pragma once

#include "common/pg/databases.h"

struct selection {
    struct fleet *fleet;
    json_t *indexes; /* as fleet_indexes() gives them */
    json_t *filter;  /* as the query takes it */
    bool as_json;
};

/* Gets a page of letters, all of one index. */
typedef bool letters_visitor(void *context, const char *index, const json_t *letters, struct error *error);

/* Visits the selected letters in pages that are never empty. One that several stores hold is visited once. */
bool letters_visit(const struct selection *selection, letters_visitor *visit, void *context, struct error *error)
    MUST_CHECK;
/* What is now parked under the ids of a page: id as text -> letter. */
json_t *letters_remaining(const struct selection *selection, const char *index, const json_t *letters,
                          struct error *error) MUST_CHECK;

/* Whether the letter names a row that a source of its index could publish again. */
bool letter_has_row(const struct selection *selection, const json_t *letter);

bool dlq_list(const struct selection *selection, struct error *error) MUST_CHECK;
bool dlq_summarize(const struct selection *selection, struct error *error) MUST_CHECK;
bool dlq_show(const struct selection *selection, struct error *error) MUST_CHECK;
bool dlq_retry(const struct selection *selection, int64_t timeout_ms, struct error *error) MUST_CHECK;
bool dlq_discard(const struct selection *selection, struct error *error) MUST_CHECK;
