/* The publisher collects records in a batch, ends the batch with marks, gives it versions and hands it to the sink. */
#pragma once

#include "outbox/publish/heartbeats.h"
#include "outbox/publish/marks.h"
#include "outbox/publish/tables.h"

/* The tables that get no marks for now, because heartbeats speak for them. */
struct idle_tables {
    char *list;      /* the JSON text of {table: the version of its last mark} */
    int64_t version; /* changes whenever the list does */
    size_t next_to_remind;
    int64_t reminded_at;
};

/* Versions that were taken by the statement that read the batch's last rows. */
struct early_versions {
    int64_t first;
    size_t count;
};

struct publisher {
    const char *source;
    struct pg *pg;
    int64_t epoch;
    struct tables *tables;
    struct sink *sink; /* NULL if the rows are only to be read. A delivery then leaves the batch as it is */
    struct heartbeats *heartbeats;

    struct lineage lineage;
    int64_t lineage_since;
    struct batch batch;
    struct buffer key, value; /* of the message that is being rendered */
    int64_t last_version, reserved_at_us;
    struct early_versions early;
    int64_t version_floor;  /* the next versions must be above this too */
    struct moment previous; /* where the last complete shared cycle ended */
    struct moment present;  /* the latest that capture has given */
    int64_t shared_pages;   /* how many pages the shared cycles have had */
    int64_t delivering_us;  /* the time that all deliveries have taken */
    int64_t durable_at;     /* when a batch was last made durable, on clock_ms */
    struct idle_tables idle;
};

/* Whether the batch should be delivered before any more is read. */
bool publisher_is_due(const struct publisher *publisher);
bool publisher_deliver(struct publisher *publisher, enum marks marks, struct error *error) MUST_CHECK;
/* Takes a version that no message uses, which brings the source's last version up to the present. */
bool publisher_tick(struct publisher *publisher, struct error *error) MUST_CHECK;
/* What the next versions must be above. */
int64_t publisher_version_floor(const struct publisher *publisher);
/* Notes that the source has given out these versions. */
void publisher_note_versions(struct publisher *publisher, int64_t first, size_t count);
/* A clock that stands still during deliveries. It measures what a table costs, apart from what the sink does. */
int64_t publisher_reading_clock_us(const struct publisher *publisher);
void publisher_finish(struct publisher *publisher);
