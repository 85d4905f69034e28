#include "cli/dlq/dlq.h"
#include "common/embedded.h"
#include "common/pg/rows.h"

enum {
    PAGE_LETTERS = 1000
};

static json_t *place_of(const json_t *letter)
{
    const json_t *internal = json_object_get(letter, "internal");

    return json_pack("{ss ss}", "source", member_text(internal, "source"), "digest", member_text(internal, "digest"));
}

/* The order of outdex.parked's primary key, which is by bytes. */
static int compare_places(const json_t *one, const json_t *other)
{
    const json_t *first = json_object_get(one, "internal"), *second = json_object_get(other, "internal");
    int order = strcmp(member_text(first, "source"), member_text(second, "source"));

    return order ? order : strcmp(member_text(first, "digest"), member_text(second, "digest"));
}

/* The first `most` of two ordered lists, each place once. */
static json_t *merge(const json_t *one, const json_t *other, size_t most)
{
    json_t *merged = json_array();

    for (size_t i = 0, j = 0; json_array_size(merged) < most;) {
        json_t *left = json_array_get(one, i), *right = json_array_get(other, j);

        if (!left && !right)
            break;
        int order = !left ? 1 : !right ? -1 : compare_places(left, right);
        json_array_append(merged, order <= 0 ? left : right);
        i += order <= 0;
        j += order >= 0;
    }
    return merged;
}

static json_t *read_page(const struct selection *selection, const char *index, const json_t *filter, size_t size,
                         struct error *error)
{
    AUTO_FREE char *choice = json_text(filter);
    AUTO_JSON json_t *page = json_array();

    each_item (store, json_object_get(json_object_get(selection->indexes, index), "stores")) {
        struct pg *pg = fleet_store(selection->fleet, json_string_value(store), error);
        AUTO_JSON json_t *earlier = json_incref(page);
        AUTO_JSON json_t *own =
            pg ? gather_json(pg, error, embedded_text("sql/queries/dead_letters.sql"), index, PG_INTEGER(size), choice)
               : NULL;

        if (!own) {
            error_record_attempt(error, "reading the dead letters in store %s", json_string_value(store));
            return NULL;
        }
        json_decref(page);
        page = merge(earlier, own, size);
    }
    return json_incref(page);
}

bool letters_visit(const struct selection *selection, letters_visitor *visit, void *context, struct error *error)
{
    size_t size = member_flag(selection->filter, "with_record") ? 1 : PAGE_LETTERS; /* a record may be megabytes */

    each_member (name, index, selection->indexes) {
        AUTO_JSON json_t *filter = json_copy(selection->filter);

        for (size_t count = size; count == size;) {
            AUTO_JSON json_t *page = read_page(selection, name, filter, size, error);

            count = json_array_size(page);
            if (!page || (count > 0 && !visit(context, name, page, error)))
                return false;
            if (count > 0)
                json_object_set_new(filter, "after", place_of(json_array_get(page, count - 1)));
        }
    }
    return true;
}

json_t *letters_remaining(const struct selection *selection, const char *index, const json_t *letters,
                          struct error *error)
{
    json_t *ids = json_array();
    AUTO_JSON json_t *filter = json_pack("{so so so}", "ids", ids, "from", place_of(json_array_get(letters, 0)),
                                         "through", place_of(json_array_get(letters, json_array_size(letters) - 1)));

    each_item (letter, letters)
        json_array_append(ids, json_object_get(letter, "id"));

    AUTO_JSON json_t *page = read_page(selection, index, filter, json_array_size(letters), error);
    json_t *remaining = page ? json_object() : NULL;
    each_item (letter, page)
        json_object_set(remaining, PG_INTEGER(member_integer(letter, "id")), letter);
    return remaining;
}

bool letter_has_row(const struct selection *selection, const json_t *letter)
{
    const json_t *index = json_object_get(selection->indexes, member_text(letter, "index"));

    each_item (column, json_object_get(json_object_get(index, "definition"), "identity"))
        if (!member_text(json_object_get(letter, "identity"), json_string_value(column)))
            return false;
    return list_has(json_object_get(index, "sources"), member_text(letter, "source"));
}
