/* The relay's second task, with a connection of its own: it holds the lease, deletes acknowledged changes, and sheds
 * a backlog that has outgrown max_outbox. None of that may wait for the next stage. */
#pragma once

#include "common/config/config.h"

/* A place in a cycle, whose changes are in the order of (xid, seq). Zero is before the first. */
struct cursor {
    int64_t xid, seq;
};

/* The snapshot that sees nothing. */
#define NO_SNAPSHOT "1:1:"

/* Which changes the next stage holds. */
struct acknowledgement {
    int64_t epoch;
    int64_t round;      /* changes whenever the relay starts over from the whole outbox */
    int64_t version;    /* every table has a mark at or above this */
    char *complete;     /* all that this snapshot sees, */
    char *present;      /* and, unless this is NULL, what it sees besides, */
    struct cursor upto; /* as far as here, */
    char *kept;         /* but for the hook blocks in this SQL array */
};

struct keeper;

struct keeper *keeper_start(const struct config *config, const struct endpoint *source);
/* Call it after stop_request(). */
void keeper_stop(struct keeper *keeper);

/* 0 while this process does not lead. */
int64_t keeper_epoch(const struct keeper *keeper);
/* Takes a copy. */
void keeper_acknowledge(struct keeper *keeper, const struct acknowledgement *acknowledgement);
/* Lets another process have a turn, since it may reach what we cannot. */
void keeper_resign(struct keeper *keeper);
