/* Telling the user why a command failed. `path` is that of the file, to which an error's line refers. */
#pragma once

#include "common/mistakes.h"

/* Prints nothing if the error has no message. */
void print_failure(const char *path, const struct error *error);
/* Prints them in the order of their lines. */
void print_mistakes(const char *path, struct mistakes mistakes);
