/* The parts of `outdex verify`. verify_scan.c walks the source and the index for suspects, verify_judge.c tells drift
 * from lag and repairs it, and both look at rows through verify_look.c. A key is a row's identity as in the outbox. */
#pragma once

#include "common/pg/databases.h"
#include "common/progress.h"

enum {
    VERIFY_PAGE_ROWS = 2000
};

enum drift {
    DRIFT_NONE,
    DRIFT_MISSING,   /* the row should have entries, and has none */
    DRIFT_EXTRA,     /* it has entries, and should have none */
    DRIFT_DIFFERENT, /* any other disagreement */
    DRIFT_KINDS,
};

/* All counted in source rows. */
struct findings {
    int64_t rows, drifted[DRIFT_KINDS];
    int64_t dead_letters; /* among those that drifted */
    int64_t busy;         /* written too often to be judged */
    int64_t repaired;
    json_t *samples; /* [{kind, source, identity}] */
};

struct verified_store {
    const char *name;
    struct pg *pg;
    json_t *statements; /* from outdex.checking_statements() */
};

struct verified_source {
    const char *name;
    struct pg *pg;
    json_t *statements; /* from outdex.reading_statements() */
    json_t *suspects;   /* keys that await judgement */
    size_t stride;      /* how many of its rows fit in memory at once */
};

struct verification {
    struct fleet *fleet;
    const char *name;
    json_t *index; /* as await_indexes() takes it */
    const json_t *definition;
    int64_t timeout_ms;
    bool repair;
    struct verified_store *stores;
    struct verified_source *sources;
    size_t store_count, source_count;
    size_t stores_scanned; /* a row with entries in one of these has been counted already */
    struct findings findings;
    struct progress progress;
};

/* A row's entries in one store. */
struct footprint {
    int64_t entries, hash;
};

struct row_state {
    int64_t hash, writer; /* of the values that the index takes in, and their transaction; 0 if the row is gone */
    bool is_faulty;       /* it cannot be read, or its entries cannot be worked out */
    bool is_impossible;   /* the key is not even of the identity's type */
};

struct checked_row {
    json_t *key;
    struct row_state state, earlier;
    struct footprint *expected, *found; /* one for each store */
    int64_t version;                    /* the newest among the entries found */
    bool is_parked;
    enum drift drift;
    bool is_judged, may_be_in_transit;
    int rounds_unchanged, times_changed;
};

struct checked_rows {
    struct checked_row *items;
    size_t count;
};

struct checked_rows checked_rows_of(const struct verification *verification, const json_t *keys);
void checked_rows_finish(struct checked_rows *rows);
/* A JSON list. The caller frees it. */
char *checked_keys(struct checked_rows rows);

#define AUTO_ROWS __attribute__((cleanup(checked_rows_finish)))

/* Whether a value in one of the rows is to blame, rather than a server. */
bool is_row_fault(const struct error *error);
/* Sets each row's `state` and `expected`. */
bool look_at_source(struct verification *verification, struct verified_source *source, struct checked_rows rows,
                    struct error *error) MUST_CHECK;
/* Sets each row's `found`, `version` and `is_parked`. */
bool look_at_entries(struct verification *verification, struct verified_source *source, struct checked_rows rows,
                     struct error *error) MUST_CHECK;
bool look_at_version(const struct verified_source *source, int64_t *last_version, struct error *error) MUST_CHECK;
/* What the two looks show, which may be no more than lag. */
enum drift apparent_drift(const struct verification *verification, const struct checked_row *row, int64_t last_version);

/* Adds the verdicts on a source's suspects to the findings, repairs them if that was asked for, and forgets them. */
bool judge_suspects(struct verification *verification, struct verified_source *source, struct error *error) MUST_CHECK;
/* The same for keys whose entries name a source that does not feed the index. */
bool judge_strays(struct verification *verification, const char *source, const json_t *keys, struct error *error)
    MUST_CHECK;

/* Checks every row of every source, and every entry of every store. */
bool scan_index(struct verification *verification, struct error *error) MUST_CHECK;

const char *drift_name(enum drift drift);
