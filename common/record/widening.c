#include "common/record/widening.h"

#include "common/json.h"

enum family {
    FAMILY_OTHER,
    FAMILY_TEXT,
    FAMILY_NUMERIC,
    FAMILY_INTEGER,
};

struct sized_type {
    enum family family;
    int64_t size; /* characters, digits before the point, or bytes */
    int64_t scale;
    bool is_array;
};

static const struct {
    const char *name;
    enum family family;
    int64_t size;
} known_types[] = {
    {"text", FAMILY_TEXT, INT64_MAX},       {"character varying", FAMILY_TEXT, INT64_MAX},
    {"numeric", FAMILY_NUMERIC, INT64_MAX}, {"smallint", FAMILY_INTEGER, 2},
    {"integer", FAMILY_INTEGER, 4},         {"bigint", FAMILY_INTEGER, 8},
};

static struct sized_type size_of(const char *name)
{
    size_t length = strcspn(name, "([");
    struct sized_type type = {.is_array = strchr(name, '[') != NULL};
    char *end = NULL;

    for (size_t i = 0; i < COUNT_OF(known_types); i++)
        if (strlen(known_types[i].name) == length && strncmp(name, known_types[i].name, length) == 0) {
            type.family = known_types[i].family;
            type.size = known_types[i].size;
        }
    if (name[length] != '(')
        return type;
    type.size = (int32_t)strtol(name + length + 1, &end, 10);
    type.scale = *end == ',' ? (int32_t)strtol(end + 1, NULL, 10) : 0;
    type.size -= type.scale;
    return type;
}

bool type_fits(const char *narrow, const char *wide, bool is_identity)
{
    if (text_equal(narrow, wide))
        return true;
    struct sized_type from = size_of(narrow), to = size_of(wide);

    if (from.family == FAMILY_OTHER || from.family != to.family || from.is_array != to.is_array)
        return false;
    return to.size == INT64_MAX ||
           (from.size <= to.size && (from.scale == to.scale || (from.scale < to.scale && !is_identity)));
}
