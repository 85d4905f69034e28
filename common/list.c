#include "common/list.h"

struct names names_decode(const json_t *list)
{
    struct names names = {0};

    each_item (item, list) {
        const char *name = json_is_object(item) ? member_text(item, "name") : json_string_value(item);

        if (name)
            list_add(names, name);
    }
    return names;
}

json_t *names_encode(struct names names)
{
    json_t *list = json_array();

    each_name (name, names)
        json_array_append_new(list, json_string(name));
    return list;
}

bool names_have(struct names names, const char *wanted)
{
    each_name (name, names)
        if (text_equal(name, wanted))
            return true;
    return false;
}

bool names_equal(struct names one, struct names other)
{
    for (size_t i = 0; i < one.count && i < other.count; i++)
        if (!text_equal(one.items[i], other.items[i]))
            return false;
    return one.count == other.count;
}

void names_include(struct names *names, const char *name)
{
    if (!names_have(*names, name))
        list_add(*names, name);
}

void names_finish(struct names *names)
{
    free(names->items);
    *names = (struct names){0};
}
