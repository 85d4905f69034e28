/* Fills in a plan by having each database check the file, in transactions that are rolled back. This changes nothing,
 * so every mistake that can be known is found before the first step. */
#pragma once

#include "cli/apply/plan.h"

/* If the file has mistakes, it fails with them in the plan. */
bool planner_run(struct plan *plan, struct error *error) MUST_CHECK;
