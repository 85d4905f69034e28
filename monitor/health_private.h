/* What the parts of the assessment share. */
#pragma once

#include "common/json.h"
#include "monitor/health.h"

struct problem {
    enum problem_kind kind;
    const char *role, *name; /* what it concerns: "index", "by_town" */
    const char *remedy;
    const char *detail; /* a server's own words, or NULL */
};

/* The message goes on from the subject: "is 2 min behind". */
void health_add_problem(json_t *health, struct problem problem, const char *format, ...) PRINTF_LIKE(3, 4);
/* Judges the figures that `health` already holds. */
void health_find_problems(json_t *health, const struct config *config, const struct reading *readings);

/* Both are NULL if the file has no database of that name. */
static inline const struct reading *source_reading(const struct config *config, const struct reading *readings,
                                                   const char *name)
{
    const struct endpoint *source = config_source(config, name);

    return source ? &readings[source - config->sources] : NULL;
}

static inline const struct reading *store_reading(const struct config *config, const struct reading *readings,
                                                  const char *name)
{
    const struct endpoint *store = config_store(config, name);

    return store ? &readings[config->source_count] + (store - config->stores) : NULL;
}

/* The description of an index of which nothing is known. */
json_t *health_unknown_index(const json_t *stores);
