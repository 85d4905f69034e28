#include "cli/dlq/report.h"

#include "cli/table.h"
#include "common/pg/constants.h"
#include "monitor/causes.h"

enum {
    MOST_CAUSES = 1000
};

static const char *remedy_for(const struct applied_index *index, const struct dlq_item *item)
{
    bool is_oversized = strncmp(item->error, RECORD_TOO_LARGE, strlen(RECORD_TOO_LARGE)) == 0;
    if (!item->is_hidden && !dlq_item_has_row(index, item))
        return "The message names no row of this index, so it cannot be retried. Find out what else writes to the "
               "topic, and run `outdex dlq discard`";
    return cause_remedy(item->sqlstate, is_oversized);
}

/* `names` ends with NULL. */
static json_t *cells_of(const json_t *object, const char *const *names)
{
    json_t *cells = json_array();

    for (; *names; names++)
        json_array_append(cells, json_object_get(object, *names));
    return cells;
}

static json_t *headings_of(const char *const *names)
{
    json_t *headings = json_array();

    for (; *names; names++)
        json_array_append_new(headings, json_string(*names));
    return headings;
}

static const char *const listed_fields[] = {"id",        "index",    "source", "identity",
                                            "parked_at", "sqlstate", "error",  NULL};

struct listing {
    const struct selection *selection;
    struct table table;
    size_t count;
};

static bool list_page(void *context, struct applied_index *index, struct dlq_page page, struct error *error)
{
    struct listing *listing = context;

    (void)index;
    (void)error;
    listing->count += page.count;
    each (item, page)
        if (listing->selection->as_json)
            print_json_line(item->fields);
        else
            table_add(&listing->table, cells_of(item->fields, listed_fields));
    return true;
}

static void say_if_none(const struct selection *selection, size_t count)
{
    if (count == 0 && !selection->as_json)
        fputs("No dead letters.\n", stderr);
}

bool dlq_list(const struct selection *selection, struct error *error)
{
    struct listing listing = {selection, table_of(headings_of(listed_fields)), 0};
    bool succeeded = dlq_visit(selection, list_page, &listing, error);

    table_finish(&listing.table);
    if (succeeded)
        say_if_none(selection, listing.count);
    return succeeded;
}

/* The dead letters of one index that have the same cause. */
struct group {
    const char *index, *remedy;
    char *sqlstate, *cause; /* NULL in the group that collects all causes beyond MOST_CAUSES */
    int64_t count, example_id;
    char *first_parked_at, *last_parked_at;
};

struct groups {
    struct group *items;
    size_t count;
};

static struct group *find_group(struct groups groups, const char *index, const char *sqlstate, const char *cause)
{
    each (group, groups)
        if (group->index == index && text_equal(group->sqlstate, sqlstate) && text_equal(group->cause, cause))
            return group;
    return NULL;
}

static bool count_page(void *context, struct applied_index *index, struct dlq_page page, struct error *error)
{
    struct groups *groups = context;

    (void)error;
    each (item, page) {
        struct group *group = find_group(*groups, index->name, item->sqlstate, item->cause);
        bool is_lumped = !group && groups->count >= MOST_CAUSES;

        if (is_lumped)
            group = find_group(*groups, index->name, NULL, NULL);
        if (!group)
            group =
                list_add(*groups, (struct group){index->name, remedy_for(index, item),
                                                 text_copy(is_lumped ? NULL : item->sqlstate),
                                                 text_copy(is_lumped ? NULL : item->cause), .example_id = item->id});
        if (!group->count || strcmp(item->parked_at, group->first_parked_at) < 0)
            text_replace(&group->first_parked_at, item->parked_at);
        if (!group->count++ || strcmp(item->parked_at, group->last_parked_at) > 0)
            text_replace(&group->last_parked_at, item->parked_at);
    }
    return true;
}

static int largest_first(const void *one, const void *other)
{
    int64_t first = ((const struct group *)one)->count, second = ((const struct group *)other)->count;

    return (first < second) - (first > second);
}

bool dlq_summarize(const struct selection *selection, struct error *error)
{
    static const char *const fields[] = {"count", "index", "example_id", "last_parked_at", "sqlstate", "error", NULL};
    AUTO_TABLE struct table table = table_of(headings_of(fields));
    struct groups groups = {0};
    bool succeeded = dlq_visit(selection, count_page, &groups, error);

    if (groups.count)
        qsort(groups.items, groups.count, sizeof *groups.items, largest_first);
    each (group, groups) {
        AUTO_JSON json_t *line =
            json_pack("{ss sI ss? ss sI ss ss ss}", "index", group->index, "count", (json_int_t)group->count,
                      "sqlstate", group->sqlstate, "error", group->cause ? group->cause : "other causes", "example_id",
                      (json_int_t)group->example_id, "first_parked_at", group->first_parked_at, "last_parked_at",
                      group->last_parked_at, "remedy", group->remedy);

        if (succeeded && selection->as_json)
            print_json_line(line);
        else if (succeeded)
            table_add(&table, cells_of(line, fields));
        free(group->sqlstate);
        free(group->cause);
        free(group->first_parked_at);
        free(group->last_parked_at);
    }
    free(groups.items);
    if (succeeded)
        say_if_none(selection, groups.count);
    return succeeded;
}

static struct buffer bytes_from_hex(const char *hex)
{
    struct buffer bytes = {0};

    buffer_append(&bytes, "", 0);
    for (; hex[0] && hex[1]; hex += 2)
        buffer_append(&bytes, &(char){(char)strtol((const char[]){hex[0], hex[1], '\0'}, NULL, 16)}, 1);
    return bytes;
}

/* Adds the message's key or value to `fields`. If it is not valid text, it goes in the field NAME_hex. */
static void add_part(json_t *fields, const char *name, const char *hex)
{
    AUTO_BUFFER struct buffer bytes = bytes_from_hex(hex ? hex : "");
    json_t *text = hex && strlen(bytes.data) == bytes.length ? json_string(bytes.data) : NULL;
    AUTO_FREE char *hex_name = text_format("%s_hex", name);

    json_object_set_new(fields, name, text ? text : json_null());
    if (hex && !text)
        json_object_set_new(fields, hex_name, json_string(hex));
}

static void print_part(const char *name, const char *hex)
{
    AUTO_BUFFER struct buffer bytes = bytes_from_hex(hex ? hex : "");
    AUTO_BUFFER struct buffer shown = {0};

    append_readable(&shown, buffer_bytes(&bytes));
    printf("%-16s %s\n", name, hex ? shown.data : "none");
}

static void print_fields(const json_t *fields)
{
    each_member (name, value, fields) {
        AUTO_FREE char *text = json_is_string(value) ? text_copy(json_string_value(value)) : json_text(value);

        if (!json_is_null(value))
            print_readable("%-16s %s", name, text);
    }
}

static bool show_page(void *context, struct applied_index *index, struct dlq_page page, struct error *error)
{
    struct listing *listing = context;

    (void)error;
    each (item, page) {
        const char *remedy = remedy_for(index, item);
        json_t *fields = item->fields;

        if (listing->selection->as_json) {
            add_part(fields, "key", item->key_hex);
            add_part(fields, "value", item->value_hex);
            json_object_set_new(fields, "remedy", json_string(remedy));
            print_json_line(fields);
            continue;
        }
        if (listing->count++ > 0)
            putchar('\n');
        print_fields(fields);
        print_part("key", item->key_hex);
        print_part("value", item->value_hex);
        printf("%-16s %s.\n", "remedy", remedy);
    }
    return true;
}

bool dlq_show(const struct selection *selection, struct error *error)
{
    struct listing listing = {.selection = selection};

    if (!dlq_visit(selection, show_page, &listing, error))
        return false;
    say_if_none(selection, listing.count);
    return true;
}
