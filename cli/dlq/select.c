#include "cli/dlq/select.h"

#include "common/pg/rows.h"

enum {
    PAGE_SIZE = 1000
};

static json_t *place_of(const json_t *item)
{
    return json_object_get(item, "place");
}

/* Compares bytewise, in the order of the primary key of the dead letters' table. */
static int compare_places(const json_t *one, const json_t *other)
{
    int order = strcmp(member_text(one, "source"), member_text(other, "source"));

    return order ? order : strcmp(member_text(one, "digest"), member_text(other, "digest"));
}

/* Merges two sorted lists, drops duplicates, and returns the first `most` items. */
static json_t *merge(const json_t *one, const json_t *other, size_t most)
{
    json_t *merged = json_array();

    for (size_t i = 0, j = 0; json_array_size(merged) < most;) {
        json_t *left = json_array_get(one, i), *right = json_array_get(other, j);

        if (!left && !right)
            break;
        int order = !left ? 1 : !right ? -1 : compare_places(place_of(left), place_of(right));
        json_array_append(merged, order <= 0 ? left : right);
        i += order <= 0;
        j += order >= 0;
    }
    return merged;
}

static struct dlq_item dlq_item_decode(json_t *json)
{
    json_t *fields = json_object_get(json, "fields");

    return (struct dlq_item){json_incref(json),
                             fields,
                             member_integer(fields, "id"),
                             .source = member_text(fields, "source"),
                             .sqlstate = member_text(fields, "sqlstate"),
                             .error = member_text(fields, "error"),
                             .parked_at = member_text(fields, "parked_at"),
                             .identity = json_object_get(fields, "identity"),
                             .place = place_of(json),
                             .cause = member_text(json, "cause"),
                             .key_hex = member_text(json, "key"),
                             .value_hex = member_text(json, "value"),
                             .is_hidden = member_flag(json, "is_hidden")};
}

static bool read_page(const struct selection *selection, const struct applied_index *index, const json_t *filter,
                      size_t size, struct dlq_page *page, struct error *error)
{
    AUTO_FREE char *choice = json_text(filter);
    AUTO_JSON json_t *merged = json_array();

    each_name (store, index->stores) {
        struct pg *pg = databases_store(selection->databases, store, error);
        AUTO_JSON json_t *own = pg ? rows_json(pg, error, "select outdex.dead_letter_page($1, $2, $3)", index->name,
                                               PG_INTEGER(size), choice)
                                   : NULL;

        if (!own)
            return error_wrap(error, "reading the dead letters in store %s", store);
        AUTO_JSON json_t *earlier = merged;
        merged = merge(earlier, own, size);
    }
    each_item (item, merged)
        list_add(*page, dlq_item_decode(item));
    return true;
}

bool dlq_visit(const struct selection *selection, dlq_visitor *visit, void *context, struct error *error)
{
    size_t size = selection->with_record ? 1 : PAGE_SIZE; /* a single record may take megabytes */

    each (index, selection->indexes) {
        AUTO_JSON json_t *filter = json_copy(selection->filter);

        if (selection->with_record)
            json_object_set_new(filter, "with_record", json_true());
        for (size_t count = size; count == size;) {
            AUTO_DLQ_PAGE struct dlq_page page = {0};

            if (!read_page(selection, index, filter, size, &page, error) ||
                (page.count && !visit(context, index, page, error)))
                return false;
            count = page.count;
            if (count)
                json_object_set(filter, "after", page.items[count - 1].place);
        }
    }
    return true;
}

bool dlq_remaining(const struct selection *selection, const struct applied_index *index, struct dlq_page page,
                   struct dlq_page *remaining, struct error *error)
{
    json_t *ids = json_array();
    AUTO_JSON json_t *filter =
        json_pack("{so sO sO}", "ids", ids, "from", page.items->place, "through", page.items[page.count - 1].place);

    each (item, page)
        json_array_append_new(ids, json_integer(item->id));
    return read_page(selection, index, filter, page.count, remaining, error);
}

void dlq_page_finish(struct dlq_page *page)
{
    each (item, *page)
        json_decref(item->json);
    free(page->items);
}

bool dlq_item_has_row(const struct applied_index *index, const struct dlq_item *item)
{
    each_name (column, index->definition.identity)
        if (!member_text(item->identity, column))
            return false;
    return names_have(index->sources, item->source);
}
