/* Stores the records that a build cannot apply, with all their bytes. */
#pragma once

#include "common/pg/pg.h"
#include "indexer/admit.h"

struct dead_letter {
    const struct change *change;
    char sqlstate[6];
    char *cause;
};

struct dead_letters {
    struct dead_letter *items;
    size_t count;
};

void dead_letters_add(struct dead_letters *letters, const struct change *change, const char *sqlstate,
                      const char *cause);
/* One statement stores them all. */
bool dead_letters_store(struct dead_letters letters, const struct build *build, struct pg *pg, struct error *error)
    MUST_CHECK;
void dead_letters_finish(struct dead_letters *letters);
