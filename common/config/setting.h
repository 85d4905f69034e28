/* Settings are declared in tables. Each names a reader, which checks a YAML node and turns it into JSON. */
#pragma once

#include "common/config/document.h"
#include "common/config/mistake.h"
#include "common/json.h"

struct setting;

/* `*value` belongs to the caller, after a failure too. */
typedef bool setting_reader(const struct setting *setting, const struct node *node, json_t **value,
                            struct error *error);

struct setting {
    const char *name;
    setting_reader *read;
    const char *fallback; /* the default, as it would be written; "" is an empty list or map */
    const char *example;  /* of a value, for remedies */
    bool required;
    bool environment;    /* ${NAME} is replaced */
    bool secret;         /* of a map whose values may hold passwords */
    int64_t least, most; /* a number's range, or how many members there may be */

    const struct setting *fields;                                        /* of a section; ends with a nameless one */
    const struct setting *each;                                          /* how the members of a list or map are read */
    bool (*check_name)(const char *name, int line, struct error *error); /* of a map's members */
};

bool setting_read(const struct setting *setting, const struct node *node, json_t **value, struct error *error)
    MUST_CHECK;

/* Records that the value is not `expected`, with the setting's example as the remedy. Returns false. */
bool setting_expects(const struct setting *setting, const struct node *node, const char *expected, struct error *error);

/* The line of one of a section's settings; 0 if it was left out. */
int section_line(const json_t *section, const char *name);

/* The readers of settings that hold other settings. They go on after a member's mistake, which they add to the node's
 * list, and then fail with no message. */
setting_reader read_section; /* `fields` -> {field: value, lines} */
setting_reader read_map;     /* the user's names -> [{name, line, <each->name>: value}], or sections with a name */
setting_reader read_list;    /* one value stands for a list of one */
setting_reader read_list_or_all;
