/* The health assessment as text for a person. */
#pragma once

#include <jansson.h>

/* Writes to stdout: the verdict, the problems, and a table each of the indexes, sources and stores. */
void status_print(const json_t *health);
