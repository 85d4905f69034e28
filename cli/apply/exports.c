#include "cli/apply/exports.h"

#include "indexer/export/kinds.h"

enum {
    MOST_EMPTY_PAGES = 20
};

/* The exporter looks at all of the table before it writes. The first entities are enough to tell most mistakes at once.
 */
static void look_at_table(struct plan *plan, struct target *target, struct target_settings settings, int line)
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
        plan_warn(plan, json_sprintf("the export of %s to %s will wait: %s. %s", settings.owner, settings.export->name,
                                     error.message, error.remedy));
    } else if (!found_page_is_ours(&page, settings, &error)) {
        error.line = line;
        mistakes_add(&plan->mistakes, &error);
    }
}

bool exports_plan(struct plan *plan, struct plan_database *store, const struct index_config *written,
                  const struct plan_index *index, struct error *error)
{
    if (!written->export.to || !text_equal(written->stores.items[0], store->endpoint->name))
        return true;

    struct target_settings settings = {config_export(plan->config, written->export.to), written->export.table,
                                       .owner = written->name};
    AUTO_FREE char *definition = json_text(index->definition.json);
    AUTO_JSON json_t *answer = pg_json(store->pg, error, "select outdex.plan_export($1, $2, $3, $4)", definition,
                                       written->export.to, written->export.table, PG_INTEGER(written->export.line));
    if (!answer)
        return false;
    plan_keep_mistakes(plan, answer, store, written->name);
    target_check(settings.export, settings.table, index->definition.columns, written->export.line, &plan->mistakes);
    if (!member_flag(answer, "is_open"))
        names_include(&plan->new_exports, written->name);
    return true;
}

void exports_check_tables(struct plan *plan)
{
    each (written, plan->config->indexes) {
        struct target_settings settings = {config_export(plan->config, written->export.to), written->export.table,
                                           .owner = written->name};
        struct error error;
        struct target *target = settings.export ? target_open(settings, &error) : NULL;

        if (settings.export && !target) {
            mistakes_add(&plan->mistakes, &error);
            return; /* The other indexes would only repeat it. */
        }
        if (target && !plan->mistakes.count && names_have(plan->new_exports, written->name))
            look_at_table(plan, target, settings, written->export.line);
        if (target)
            target->destroy(target);
    }
}

char *export_definition(const struct index_config *written)
{
    AUTO_JSON json_t *definition = json_pack("{ss* ss* so}", "to", written->export.to, "table", written->export.table,
                                             "stores", names_encode(written->stores));

    return json_text(definition);
}
