#include "cli/dlq/dlq.h"
#include "cli/table.h"
#include "common/json.h"

enum {
    MOST_CAUSES = 1000
};

/* The first whose SQLSTATE begins the letter's applies. */
static const struct {
    const char *sqlstate, *remedy;
} remedies[] = {
    {"54", "The row, or its key, is too large. Shorten it, or index a prefix or a hash of the value under `compute`"},
    {"23", "A constraint on the index table refuses the entry. Drop it and run `outdex dlq retry`, or change the row"},
    {"22P05", "The store's encoding lacks a character of the row. Change the row, or use a store in UTF8"},
    {"22", "A value does not suit its type, or an expression under `compute`, `where` or `derive`. Change the row, or "
           "guard the expression and run `outdex apply`"},
    {"", "Mend the cause and run `outdex dlq retry`, or change the row"},
};

static const char *remedy_for(const struct selection *selection, const json_t *letter)
{
    const char *sqlstate = member_text(letter, "sqlstate");
    size_t at = 0;

    if (!letter_has_row(selection, letter))
        return "The message names no row of this index, so it cannot be retried. Find out what else writes to the "
               "topic, and run `outdex dlq discard`";
    while (strncmp(sqlstate, remedies[at].sqlstate, strlen(remedies[at].sqlstate)) != 0)
        at++;
    return remedies[at].remedy;
}

static json_t *public_fields(const json_t *letter)
{
    json_t *fields = json_copy((json_t *)letter);

    json_object_del(fields, "internal");
    return fields;
}

/* Takes a list of names that ends in NULL. */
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

static bool list_page(void *context, const char *index, const json_t *letters, struct error *error)
{
    struct listing *listing = context;

    (void)index;
    (void)error;
    listing->count += json_array_size(letters);
    each_item (letter, letters) {
        AUTO_JSON json_t *fields = public_fields(letter);

        if (listing->selection->as_json)
            print_json_line(fields);
        else
            table_add(&listing->table, cells_of(fields, listed_fields));
    }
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
    bool succeeded = letters_visit(selection, list_page, &listing, error);

    table_finish(&listing.table);
    if (succeeded)
        say_if_none(selection, listing.count);
    return succeeded;
}

struct summary {
    const struct selection *selection;
    json_t *groups;
};

static json_t *group_for(struct summary *summary, const char *index, const json_t *letter)
{
    const char *sqlstate = member_text(letter, "sqlstate");
    const char *cause = member_text(json_object_get(letter, "internal"), "cause");
    AUTO_FREE char *own = text_format("%s\n%s\n%s", index, sqlstate, cause);
    bool is_lumped = !json_object_get(summary->groups, own) && json_object_size(summary->groups) >= MOST_CAUSES;
    const char *name = is_lumped ? index : own;

    if (!json_object_get(summary->groups, name))
        json_object_set_new(
            summary->groups, name,
            json_pack("{ss si ss? ss sO sO sO ss}", "index", index, "count", 0, "sqlstate", is_lumped ? NULL : sqlstate,
                      "error", is_lumped ? "other causes" : cause, "example_id", json_object_get(letter, "id"),
                      "first_parked_at", json_object_get(letter, "parked_at"), "last_parked_at",
                      json_object_get(letter, "parked_at"), "remedy", remedy_for(summary->selection, letter)));
    return json_object_get(summary->groups, name);
}

static bool count_page(void *context, const char *index, const json_t *letters, struct error *error)
{
    (void)error;
    each_item (letter, letters) {
        json_t *group = group_for(context, index, letter), *moment = json_object_get(letter, "parked_at");

        json_object_set_new(group, "count", json_integer(member_integer(group, "count") + 1));
        if (strcmp(json_string_value(moment), member_text(group, "first_parked_at")) < 0)
            json_object_set(group, "first_parked_at", moment);
        if (strcmp(json_string_value(moment), member_text(group, "last_parked_at")) > 0)
            json_object_set(group, "last_parked_at", moment);
    }
    return true;
}

static json_t *largest_first(const json_t *groups)
{
    json_t *sorted = json_array();

    each_member (name, group, groups) {
        size_t at = 0;

        while (member_integer(json_array_get(sorted, at), "count") >= member_integer(group, "count"))
            at++;
        json_array_insert(sorted, at, group);
    }
    return sorted;
}

bool dlq_summarize(const struct selection *selection, struct error *error)
{
    static const char *const fields[] = {"count", "index", "example_id", "last_parked_at", "sqlstate", "error", NULL};
    AUTO_JSON json_t *groups = json_object();

    if (!letters_visit(selection, count_page, &(struct summary){selection, groups}, error))
        return false;

    AUTO_JSON json_t *sorted = largest_first(groups);
    AUTO_TABLE struct table table = table_of(headings_of(fields));
    each_item (group, sorted)
        if (selection->as_json)
            print_json_line(group);
        else
            table_add(&table, cells_of(group, fields));
    say_if_none(selection, json_array_size(sorted));
    return true;
}

static struct buffer bytes_from_hex(const char *hex)
{
    struct buffer bytes = {0};

    buffer_append(&bytes, "", 0);
    for (; hex[0] && hex[1]; hex += 2)
        buffer_append(&bytes, &(char){(char)strtol((const char[]){hex[0], hex[1], '\0'}, NULL, 16)}, 1);
    return bytes;
}

/* Adds a part of the message: as text if it is that, and else as NAME_hex. */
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

static bool show_page(void *context, const char *index, const json_t *letters, struct error *error)
{
    struct listing *listing = context;

    (void)index;
    (void)error;
    each_item (letter, letters) {
        const json_t *internal = json_object_get(letter, "internal");
        const char *remedy = remedy_for(listing->selection, letter);
        AUTO_JSON json_t *fields = public_fields(letter);

        if (listing->selection->as_json) {
            add_part(fields, "key", member_text(internal, "key"));
            add_part(fields, "value", member_text(internal, "value"));
            json_object_set_new(fields, "remedy", json_string(remedy));
            print_json_line(fields);
            continue;
        }
        if (listing->count++ > 0)
            putchar('\n');
        print_fields(fields);
        print_part("key", member_text(internal, "key"));
        print_part("value", member_text(internal, "value"));
        printf("%-16s %s.\n", "remedy", remedy);
    }
    return true;
}

bool dlq_show(const struct selection *selection, struct error *error)
{
    struct listing listing = {.selection = selection};

    json_object_set_new(selection->filter, "with_record", json_true());
    if (!letters_visit(selection, show_page, &listing, error))
        return false;
    say_if_none(selection, listing.count);
    return true;
}
