/* The spare connections to one store, over which large batches are written side by side. All indexers of the store
 * share them, so their number does not grow with the number of workers or sources. They are opened when first needed,
 * and closed again when they have been idle for a while. Any thread may call these functions. */
#pragma once

#include "common/config/config.h"
#include "common/pg/pg.h"

struct spares;

struct spares *spares_create(const struct endpoint *store, size_t count);
/* All connections must have been given back. */
void spares_destroy(struct spares *spares);

/* A connection that one thread has for itself. `pg` is NULL until spare_connect() has opened it. */
struct spare {
    struct pg *pg;
    int64_t plans; /* how often spares_forget_plans() had been called when it was opened */
};

/* Returns false if none is free, or if the store has lately refused a connection. */
bool spares_take(struct spares *spares, struct spare *spare) MUST_CHECK;
bool spare_connect(struct spares *spares, struct spare *spare) MUST_CHECK;
void spares_give_back(struct spares *spares, struct spare spare);

/* Makes sure that no plan is used again that a spare connection has made so far. See pg_forget_plans(). */
void spares_forget_plans(struct spares *spares);
void spares_close_idle(struct spares *spares);

/* Opens a connection with the settings that writing to index tables needs. Returns NULL on failure. */
struct pg *open_for_writing(const struct endpoint *store, struct error *error) MUST_CHECK;
