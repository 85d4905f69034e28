/* Gives the fences of unique indexes their tokens; see sql/routines/store/unique/fences.sql. */
#pragma once

#include "cli/apply/plan.h"

/* Call it once every store has taken its steps. It also finishes what an earlier `apply` has left undone. */
bool fences_give_tokens(const struct plan *plan, struct error *error) MUST_CHECK;
