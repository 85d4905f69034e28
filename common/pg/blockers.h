/* Finds the transactions that outdex is waiting for, and describes them to an operator. */
#pragma once

#include "common/list.h"
#include "common/pg/pg.h"

/* The work that a blocker holds up. */
enum blocker_reason {
    BLOCKS_COMMAND,
    BLOCKS_RELAY,
    BLOCKS_TENANT,    /* adding the triggers to a tenant's table */
    BLOCKS_NEW_SLOT,  /* creating the replication slot */
    BLOCKS_FULL_SLOT, /* letting go of the slot's WAL */
    BLOCKS_WORKER,
    BLOCKS_SWAP, /* finishing a build, or other maintenance of an index table */
    BLOCKS_KINDS,
};

/* A session or a prepared transaction that is in the way. Any of the texts but `mode` may be NULL. */
struct blocker {
    enum blocker_reason reason;
    const char *name;         /* of the table or the index that waits */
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

/* `wanted` is a query, whose columns sql/queries/blockers.sql describes. `parameter` is its $1, or NULL. */
json_t *blockers_read(struct pg *pg, const char *wanted, const char *parameter, struct error *error) MUST_CHECK;
/* The list borrows from the JSON. The caller frees its `items`. */
struct blockers blockers_decode(const json_t *json);

/* Such as "session 12 (role app), which holds AccessExclusiveLock on table public.orders". The caller frees both. */
char *blocker_text(const struct blocker *blocker);
char *blocker_remedy(const struct blocker *blocker);
