/* The state of one comparison of an index with its sources, under live writes. scan.c walks both sides for suspects,
 * judge.c tells drift from lag and repairs it, and both read rows through look.c.
 *
 * A key is a row's identity as one text, in the form that the outbox has it. */
#pragma once

#include "common/pg/databases.h"
#include "common/progress.h"

enum {
    COMPARED_PAGE_ROWS = 2000
};

enum drift {
    DRIFT_NONE,
    DRIFT_MISSING,   /* the row should have entries, and has none */
    DRIFT_EXTRA,     /* it has entries, and should have none */
    DRIFT_DIFFERENT, /* any other disagreement */
    DRIFT_KINDS,
};

/* One row that has drifted, to show to the user. */
struct drift_sample {
    enum drift drift;
    char *source;
    json_t *identity; /* column -> text */
    bool is_dead_letter;
};

/* All are counted in source rows. */
struct findings {
    int64_t rows, drifted[DRIFT_KINDS];
    int64_t dead_letters; /* among those that drifted */
    int64_t busy;         /* written too often to be judged */
    int64_t repaired;
    LIST_OF(struct drift_sample) samples;
};

struct compared_store {
    const char *name;
    struct pg *pg;
    json_t *json; /* from outdex.checking_statements(), which explains the rest */
    const json_t *definition;
    const char *expected_sql, *found_sql, *erase_sql, *identify_sql, *first_page_sql, *next_page_sql;
};

struct compared_source {
    const char *name;
    struct pg *pg;
    json_t *json; /* from outdex.reading_statements(), which explains the next three lines */
    const char *check_sql, *absent_sql, *first_page_sql, *next_page_sql;
    bool has_watches;
    int64_t estimated_rows;
    json_t *suspects; /* keys that await judgement */
    size_t stride;    /* how many of its rows fit in memory at once */
};

struct comparison {
    struct databases *databases;
    const char *name;
    int64_t timeout_ms; /* for each wait for the index to catch up */
    bool repair;

    struct applied_indexes index; /* has just this one */
    const struct index_definition *definition;
    LIST_OF(struct compared_store) stores;
    LIST_OF(struct compared_source) sources;
    size_t stores_scanned; /* a row with entries in one of these has been counted already */
    struct findings findings;
    struct progress_line progress;
};

/* Waits for the index to catch up, and prepares the statements. The caller sets the members up to `repair` first, and
 * calls comparison_finish() whatever the outcome. */
bool comparison_open(struct comparison *comparison, struct error *error) MUST_CHECK;
void comparison_finish(struct comparison *comparison);

int64_t findings_drift(const struct findings *findings);
const char *drift_name(enum drift drift);
