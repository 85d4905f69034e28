#include "indexer/export/target.h"

bool found_page_is_ours(const struct found_page *page, struct target_settings settings, struct error *error)
{
    each (entity, page->entities)
        if (!entity->is_ours) {
            error_record(error, ERROR_USAGE, "table %s in %s holds entities that this index did not write",
                         settings.table, settings.export->name);
            return error_remedy(error, "Name another table, or empty that one");
        }
    return true;
}

void found_page_finish(struct found_page *page)
{
    each (entity, page->entities) {
        free(entity->partition_key);
        free(entity->row_key);
        free(entity->content);
    }
    free(page->entities.items);
    free(page->cursor);
    *page = (struct found_page){0};
}
