#include "audit/comparison.h"

#include "common/pg/await.h"
#include "common/pg/rows.h"

const char *drift_name(enum drift drift)
{
    static const char *const names[] = {"none", "missing", "extra", "different"};

    return names[drift];
}

int64_t findings_drift(const struct findings *findings)
{
    return findings->drifted[DRIFT_MISSING] + findings->drifted[DRIFT_EXTRA] + findings->drifted[DRIFT_DIFFERENT];
}

static bool open_store(struct comparison *comparison, const char *name, struct error *error)
{
    struct pg *pg = databases_store(comparison->databases, name, error);

    if (!pg || !pg_reuse_plans(pg, error))
        return false;
    json_t *json = rows_json(pg, error, "select outdex.checking_statements($1)", comparison->name);
    list_add(comparison->stores,
             (struct compared_store){
                 name, pg, json, json_object_get(json, "definition"), .expected_sql = member_text(json, "expected"),
                 .found_sql = member_text(json, "found"), .erase_sql = member_text(json, "erase"),
                 .identify_sql = member_text(json, "identify"), .first_page_sql = member_text(json, "holdings_first"),
                 .next_page_sql = member_text(json, "holdings_next")});
    return json || error_wrap(error, "store %s", name);
}

static bool open_source(struct comparison *comparison, const char *name, struct error *error)
{
    AUTO_FREE char *definition = json_text(comparison->definition->json);
    struct pg *pg = databases_source(comparison->databases, name, error);

    if (!pg || !pg_reuse_plans(pg, error))
        return false;
    json_t *json = rows_json(pg, error, "select outdex.reading_statements($1)", definition);
    list_add(comparison->sources,
             (struct compared_source){
                 name, pg, json, .check_sql = member_text(json, "check"), .absent_sql = member_text(json, "absent"),
                 .first_page_sql = member_text(json, "scan_first"), .next_page_sql = member_text(json, "scan_next"),
                 .has_watches = member_flag(json, "has_watches"), .estimated_rows = member_integer(json, "rows"),
                 .suspects = json_array(), .stride = 1});
    if (member_text(json, "problem"))
        return error_set(error, ERROR_ANSWER_IS_NO, "source %s: %s", name, member_text(json, "problem"));
    return json || error_wrap(error, "source %s", name);
}

bool comparison_open(struct comparison *comparison, struct error *error)
{
    struct names name = {&comparison->name, 1};
    AUTO_INDEXES struct applied_indexes awaited = {0};

    /* The index is looked up a second time, since a redefinition may have ended during the wait. */
    if (!databases_indexes(comparison->databases, name, &awaited, error) ||
        !await_indexes(comparison->databases, awaited, comparison->timeout_ms, error) ||
        !databases_indexes(comparison->databases, name, &comparison->index, error))
        return false;
    comparison->definition = &comparison->index.items->definition;
    each_name (store, comparison->definition->stores)
        if (!open_store(comparison, store, error))
            return false;
    each_name (source, comparison->index.items->sources)
        if (!open_source(comparison, source, error))
            return false;
    return true;
}

void comparison_finish(struct comparison *comparison)
{
    each (store, comparison->stores)
        json_decref(store->json);
    each (source, comparison->sources) {
        json_decref(source->json);
        json_decref(source->suspects);
    }
    each (sample, comparison->findings.samples) {
        free(sample->source);
        json_decref(sample->identity);
    }
    free(comparison->stores.items);
    free(comparison->sources.items);
    free(comparison->findings.samples.items);
    applied_indexes_finish(&comparison->index);
}
