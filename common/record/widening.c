#include "common/record/widening.h"

#include "common/json.h"

struct sized_type {
    const char *family; /* NULL if the type has no wider one */
    int64_t size;       /* characters, digits, or bytes */
    int64_t scale;      /* places at the end of each text: decimals, or padding */
    bool is_array;
};

static const struct {
    const char *name, *family;
    int64_t size;
} known_types[] = {
    {"text", "text", INT64_MAX},
    {"character varying", "text", INT64_MAX},
    {"character", "character", 0},
    {"numeric", "numeric", INT64_MAX},
    {"smallint", "integer", 2},
    {"integer", "integer", 4},
    {"bigint", "integer", 8},
    {"time without time zone", "time", INT64_MAX},
    {"timestamp without time zone", "timestamp", INT64_MAX},
    {"timestamp with time zone", "timestamptz", INT64_MAX},
};

static struct sized_type size_of(const char *name)
{
    size_t length = strcspn(name, "([");
    const char *rest = strchr(name, ')') ? strchr(name, ')') + 1 : "";
    AUTO_FREE char *bare = text_format("%.*s%.*s", (int)length, name, (int)strcspn(rest, "["), rest);
    struct sized_type type = {.is_array = strchr(name, '[') != NULL};
    char *end = NULL;

    for (size_t i = 0; i < COUNT_OF(known_types); i++)
        if (text_equal(bare, known_types[i].name)) {
            type.family = known_types[i].family;
            type.size = known_types[i].size;
        }
    if (name[length] != '(')
        return type;
    type.size = (int32_t)strtol(name + length + 1, &end, 10);
    if (text_equal(type.family, "character"))
        type.scale = type.size;
    else if (*end == ',')
        type.scale = (int32_t)strtol(end + 1, NULL, 10);
    type.size -= type.scale;
    return type;
}

bool type_fits(const char *narrow, const char *wide, bool is_identity)
{
    if (text_equal(narrow, wide))
        return true;
    struct sized_type from = size_of(narrow), to = size_of(wide);

    if (!from.family || !text_equal(from.family, to.family) || from.is_array != to.is_array)
        return false;
    return to.size == INT64_MAX ||
           (from.size <= to.size && (from.scale == to.scale || (from.scale < to.scale && !is_identity)));
}
