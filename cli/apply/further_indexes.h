/* The steps for `also_index`. sql/routines/store/further_indexes.sql says which statements they run. */
#pragma once

#include "cli/apply/plan.h"

/* This must come before the step that defines the index, since a new build gets the further indexes from its start. */
void further_indexes_declare(const struct plan *plan, struct plan_database *store, const struct plan_index *index);
/* Gives the existing tables their further indexes, which may take long. */
bool further_indexes_build(struct plan_database *store, struct error *error) MUST_CHECK;
