/* libpq's connection options, such as "host" and "connect_timeout". */
#pragma once

#include <libpq-fe.h>

/* The options that a connection to `url` would use, including those from a service file and the environment. It does
 * not connect. The caller frees the result with PQconninfoFree(). */
PQconninfoOption *options_of_url(const char *url);

/* Returns "" if the option is not set. */
const char *option_value(const PQconninfoOption *options, const char *keyword);

/* How many hosts a connection string lists. */
size_t options_count_hosts(const char *url);
/* A connection string for one of those hosts, which accepts a standby. The caller frees it. */
char *options_for_host(const char *url, size_t place);
