/* Finds the transactions that outdex is waiting for, and describes them to an operator. */
#pragma once

#include "common/list.h"
#include "common/pg/pg.h"

/* A session or a prepared transaction that is in the way. Any of the texts but `name` and `mode` may be NULL. */
struct blocker {
    const char *name;         /* of what waits */
    const char *table, *mode; /* the table is NULL if what waits needs the whole transaction to end */
    bool is_queued;           /* it is itself waiting for that lock, and others queue behind it */
    int64_t pid;
    const char *prepared; /* the prepared transaction's identifier, as an SQL literal */
    const char *role, *application;
    const char *database; /* if it is another than ours */
    double seconds;       /* the transaction's age; 0 if this role may not see it */
};

struct blockers {
    struct blocker *items;
    size_t count;
};

/* `wanted` is a query, whose columns sql/queries/blockers.sql describes. `parameter` is its $1. */
json_t *blockers_read(struct pg *pg, const char *wanted, const char *parameter, struct error *error) MUST_CHECK;
/* The list borrows from the JSON. The caller frees its `items`. */
struct blockers blockers_decode(const json_t *json);

/* Such as "session 12 (role app), which holds AccessExclusiveLock on table public.orders". The caller frees both. */
char *blocker_text(const struct blocker *blocker);
char *blocker_remedy(const struct blocker *blocker);
