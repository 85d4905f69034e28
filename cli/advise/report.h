/* Prints advice for a person. */
#pragma once

#include <jansson.h>

/* Such as "90 seconds" or "3 days". The caller frees it. */
char *span_of(double seconds);
void print_advice(const json_t *advice);
