/* Prints the selected dead letters. */
#pragma once

#include "cli/dlq/select.h"

bool dlq_list(const struct selection *selection, struct error *error) MUST_CHECK;
bool dlq_summarize(const struct selection *selection, struct error *error) MUST_CHECK;
bool dlq_show(const struct selection *selection, struct error *error) MUST_CHECK;
