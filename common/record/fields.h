/* Reads the columns of a message's key or row, each a flat JSON object. Building a tree for every message would cost
 * more than the rest of its decoding, so this uses YAJL, which builds none.
 *
 * YAJL has no more releases, and Debian patches it. Debian 12's maintained C parsers are all slower on these messages:
 * cJSON by a quarter, json-c three times and jansson five times. yyjson, which Debian 13 has, is the one to try. */
#pragma once

#include "common/buffer.h"

struct field {
    struct bytes name, text; /* both end in a NUL. SQL's NULL has no data */
};

/* The most fields that this JSON could hold. Their texts need no more bytes than the JSON has. */
size_t fields_at_most(struct bytes json);

/* Appends the members to `fields`, and copies their texts to `*room`, which it moves on. Returns false, and leaves the
 * count as it was, unless the JSON is an object of strings, or also of nulls if those are allowed. */
bool fields_parse(struct bytes json, bool allows_null, struct field *fields, size_t *count, char **room);
