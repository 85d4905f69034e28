/* A problem that is stored as one text, as in a layout or a mark, is an "explanation". Its last line is the remedy, and
 * all before that is the cause, which ends with a full stop. An explanation of one line has no remedy. */
#pragma once

#include "common/error.h"

/* The caller frees these. */
char *explanation_of(const struct error *error);
char *explanation_cause(const char *explanation);
/* The cause and the remedy on one line. Gives NULL for NULL. */
char *explanation_sentences(const char *explanation);

/* Returns `fallback` if it has none. */
const char *explanation_remedy(const char *explanation, const char *fallback);
/* Records it as an error with a remedy. Returns false. */
bool explanation_fail(const char *explanation, enum error_kind kind, struct error *error);
