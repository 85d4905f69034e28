/* Gives each of the plan's tables and indexes its topic, and checks the topics that exist already. */
#pragma once

#include "cli/apply/plan.h"

bool topics_plan(struct plan *plan, struct error *error) MUST_CHECK;
