/* A command's connections to the sources and stores of the file, each opened when first needed. */
#pragma once

#include "common/pg/schema.h"

struct fleet {
    const struct config *config;
    const char *purpose;
    struct pg **connections; /* the sources', then the stores' */
};

struct fleet fleet_of(const struct config *config, const char *purpose);
void fleet_finish(struct fleet *fleet);

/* The fleet keeps the connection. NULL is failure. */
struct pg *fleet_source(struct fleet *fleet, const char *name, struct error *error) MUST_CHECK;
struct pg *fleet_store(struct fleet *fleet, const char *name, struct error *error) MUST_CHECK;

/* The named indexes, or all if `names` is empty, as last applied:
 *   name -> {definition, sources: [name], stores: [name]}
 * The definition is the live copy's, in its first store. An unknown name is a usage error. Only the stores that the
 * file gives to these indexes need be up. */
json_t *fleet_indexes(struct fleet *fleet, const json_t *names, struct error *error) MUST_CHECK;

#define AUTO_FLEET __attribute__((cleanup(fleet_finish)))
