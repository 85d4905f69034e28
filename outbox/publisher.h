/* Collects records in a batch, closes it with marks, gives it versions and hands it to the sink. */
#pragma once

#include "outbox/tables.h"

/* A snapshot of the source. All that had committed by this time, on the source's clock, is visible in it. */
struct moment {
    char *snapshot;
    int64_t time;
    int64_t as_of; /* a version that was given out before it was taken */
};

struct publisher {
    const char *source;
    struct pg *pg;
    int64_t epoch;
    struct tables *tables;
    struct sink *sink;

    struct lineage lineage;
    struct batch batch;
    int64_t last_version, reserved_at_us;
    int64_t version_floor;           /* the next versions must be above this too */
    struct moment previous, present; /* of the last complete cycle, and of this one; a time of 0 is none */
};

/* Which tables get a mark, and how soon the batch must be durable. */
enum marks {
    MARKS_LIVE,    /* the tables that have records in the batch */
    MARKS_BACKLOG, /* the same, when another batch follows at once */
    MARKS_FOR_ALL,
    MARKS_COVERING, /* all tables, and each mark covers the cycle's snapshot if it truthfully can */
};

bool publisher_deliver(struct publisher *publisher, enum marks marks, struct error *error) MUST_CHECK;
/* Takes a version that no message uses, which brings the source's last version up to the present. */
bool publisher_tick(struct publisher *publisher, struct error *error) MUST_CHECK;
void publisher_finish(struct publisher *publisher);
