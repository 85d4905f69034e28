/* The outbox cleaner deletes the changes that the next stage holds. If that stage is down and the outbox outgrows
 * max_outbox, it deletes the backlog too and asks for resyncs in its place. */
#pragma once

#include "outbox/lease.h"

/* A place in a cycle, whose changes are in the order of (xid, seq). Zero is before the first. */
struct outbox_cursor {
    int64_t xid, seq;
};

/* The snapshot that sees nothing. */
#define NO_SNAPSHOT "1:1:"

/* The changes that may be deleted. It owns its texts. */
struct finished_changes {
    int64_t epoch;
    int64_t pass;    /* changes whenever the relay starts over from the whole outbox */
    int64_t version; /* every table has a mark at or above this */
    char *complete;  /* a snapshot whose changes are all finished */
    char *partial;   /* a later one whose changes are finished as far as `upto`, or NULL */
    struct outbox_cursor upto;
    char *kept; /* an SQL array with the first capture ids of the tables that are not finished */
};

struct cleaner;

struct cleaner *cleaner_create(const struct config *config, const char *source);
void cleaner_destroy(struct cleaner *cleaner);

/* For the relay's thread. These changes replace, and include, any that were handed over before. */
void cleaner_hand_over(struct cleaner *cleaner, struct finished_changes finished);
/* For the lease's thread. */
bool cleaner_run(struct cleaner *cleaner, struct lease *lease, struct pg *pg, struct error *error) MUST_CHECK;
