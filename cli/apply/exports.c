#include "cli/apply/exports.h"

#include "indexer/export/kinds.h"

enum {
    MOST_EMPTY_PAGES = 20
};

/* An export keeps its mark when its index moves to other stores. */
static const char *owner_of(const struct plan *plan, const char *index)
{
    each (store, plan->databases) {
        const char *known =
            store->role == ROLE_STORE ? member_text(json_object_get(store->applied_json, index), "export_owner") : NULL;

        if (known)
            return known;
    }
    return member_text(json_object_get(plan->exports, index), "owner");
}

/* The exporter looks at all of the table before it writes. The first entities are enough to tell most mistakes at once.
 */
static void look_at_table(struct plan *plan, struct target *target, struct target_settings settings,
                          const struct index_config *written)
{
    AUTO_FOUND_PAGE struct found_page page = {0};
    struct error error;
    bool has_answered = true;

    for (int pages = 0; has_answered && !page.entities.count && (!pages || page.cursor) && pages < MOST_EMPTY_PAGES;
         pages++) {
        AUTO_FREE char *cursor = text_copy(page.cursor);

        found_page_finish(&page);
        has_answered = target->scan(target, cursor, &page, &error);
    }
    if (!has_answered && !target->lacks_table) {
        plan_warn(plan, json_sprintf("the export of %s to %s will wait: %s. %s", written->name, settings.export->name,
                                     error.message, error.remedy));
    } else if (!found_page_is_ours(&page, settings, &error)) {
        error.line = written->export.line;
        mistakes_add(&plan->mistakes, &error);
    }
}

bool exports_plan(struct plan *plan, struct plan_database *store, const struct index_config *written,
                  const struct plan_index *index, struct error *error)
{
    if (!written->export.to || !text_equal(written->stores.items[0], store->endpoint->name))
        return true;

    AUTO_FREE char *definition = json_text(index->definition.json);
    AUTO_JSON json_t *answer = pg_json(store->pg, error, "select outdex.plan_export($1, $2, $3, $4)", definition,
                                       written->export.to, written->export.table, PG_INTEGER(written->export.line));
    if (!answer)
        return false;
    plan_keep_mistakes(plan, answer, store, written->name);
    target_check(config_export(plan->config, written->export.to), written->export.table, index->definition.columns,
                 written->export.line, &plan->mistakes);
    json_object_set(plan->exports, written->name, answer);
    return true;
}

void exports_check_tables(struct plan *plan)
{
    each (written, plan->config->indexes) {
        struct target_settings settings = {config_export(plan->config, written->export.to), written->export.table,
                                           .owner = owner_of(plan, written->name)};
        struct error error;
        struct target *target = settings.export ? target_open(settings, &error) : NULL;

        if (settings.export && !target) {
            mistakes_add(&plan->mistakes, &error);
            return; /* The other indexes would only repeat it. */
        }
        if (target && !plan->mistakes.count && !member_flag(json_object_get(plan->exports, written->name), "is_open"))
            look_at_table(plan, target, settings, written);
        if (target)
            target->destroy(target);
    }
}

char *export_definition(const struct plan *plan, const struct index_config *written)
{
    AUTO_JSON json_t *definition =
        json_pack("{ss* ss* ss* so}", "to", written->export.to, "table", written->export.table, "owner",
                  owner_of(plan, written->name), "stores", names_encode(written->stores));

    return json_text(definition);
}
