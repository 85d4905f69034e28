/* Reads from one source or store what the health assessment needs. */
#pragma once

#include "common/pg/schema.h"

enum {
    PROBE_INTERVAL_MS = 1000
};

/* Zero is a database that has not been asked yet. */
struct reading {
    json_t *report;       /* from sql/queries/health_ROLE.sql; the last that was read, even if it is old */
    json_t *counts;       /* from health_ROLE_counts.sql; NULL unless they are current */
    int64_t read_at;      /* of the report, on clock_ms */
    struct error failure; /* of the latest attempt; its kind is 0 if that succeeded */
};

struct probe {
    enum role role;
    const struct endpoint *endpoint;
    struct pg *pg;
    int64_t counts_due;
    struct reading reading;
};

/* The file's databases are numbered: the sources, and then the stores. */
static inline size_t probe_count(const struct config *config)
{
    return config->source_count + config->store_count;
}

struct probe probe_of(const struct config *config, size_t number);
/* Connects if need be, and updates the reading. Returns whether it could. */
bool probe_read(struct probe *probe);
void probe_finish(struct probe *probe);

static inline bool reading_is_current(const struct reading *reading)
{
    return reading->report && !reading->failure.kind;
}

/* The copy shares the JSON, which nobody changes. */
void reading_copy(struct reading *to, const struct reading *from);
void reading_finish(struct reading *reading);
