/* Works out the steps of each database, by comparing what the file wants with what was last applied. */
#pragma once

#include "cli/apply/plan.h"

bool steps_plan(struct plan *plan, struct error *error) MUST_CHECK;
