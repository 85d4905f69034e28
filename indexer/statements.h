/* The SQL with which a build is written to. The store writes each statement when it is first needed. */
#pragma once

#include "common/pg/pg.h"
#include "indexer/build.h"

/* The text is empty if the build has no statement of that kind. NULL is failure. */
const char *build_statement(const struct build *build, enum statement_kind kind, struct pg *pg, struct error *error)
    MUST_CHECK;
