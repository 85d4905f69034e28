/* Parsing a message costs jansson some twenty allocations, which took longer than the parsing. Between these two calls
 * it gets them from a small area of the thread's own instead. No value made meanwhile may outlive the second call. */
#pragma once

#include <jansson.h>

void json_scratch_begin(void);
/* Releases the two values, either of which may be NULL. */
void json_scratch_end(json_t *one, json_t *other);
