#include "audit/comparison.h"

#include "common/explanation.h"
#include "common/pg/await.h"
#include "common/pg/lineage.h"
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

    if (!pg)
        return false;
    json_t *json = rows_json(pg, error, "select outdex.checking_statements($1)", comparison->name);
    list_add(comparison->stores,
             (struct compared_store){
                 name, pg, json, json_object_get(json, "definition"), .expected_sql = member_text(json, "expected"),
                 .found_sql = member_text(json, "found"), .erase_sql = member_text(json, "erase"),
                 .identify_sql = member_text(json, "identify"), .first_page_sql = member_text(json, "holdings_first"),
                 .next_page_sql = member_text(json, "holdings_next"), .touch_sql = member_text(json, "touch"),
                 .lookup_digest_sql = member_text(json, "lookup_digest"),
                 .range_digest_sql = names_decode(json_object_get(json, "range_digests")),
                 .range_holdings_sql = names_decode(json_object_get(json, "range_holdings"))});
    return json || error_wrap(error, "store %s", name);
}

static bool open_source(struct comparison *comparison, const char *name, struct error *error)
{
    AUTO_FREE char *definition = json_text(comparison->definition->json);
    struct pg *pg = databases_source(comparison->databases, name, error);

    if (!pg)
        return false;
    json_t *json = rows_json(pg, error, "select outdex.reading_statements($1)", definition);
    list_add(comparison->sources,
             (struct compared_source){
                 name, pg, json, .check_sql = member_text(json, "check"), .absent_sql = member_text(json, "absent"),
                 .first_page_sql = member_text(json, "scan_first"), .next_page_sql = member_text(json, "scan_next"),
                 .first_inputs_sql = member_text(json, "inputs_first"),
                 .next_inputs_sql = member_text(json, "inputs_next"), .touch_sql = member_text(json, "touch"),
                 .has_watches = member_flag(json, "has_watches"), .estimated_rows = member_integer(json, "rows"),
                 .suspects = json_array(), .stride = 1});
    if (member_text(json, "left_out"))
        comparison->findings.left_out = member_text(json, "left_out");
    if (member_text(json, "problem"))
        return explanation_fail(member_text(json, "problem"), ERROR_ANSWER_IS_NO, error) ||
               error_wrap(error, "source %s", name);
    return json || error_wrap(error, "source %s", name);
}

bool comparison_prepare(struct comparison *comparison, struct error *error)
{
    comparison->definition = &comparison->index.items->definition;
    each_name (store, comparison->definition->stores)
        if (!open_store(comparison, store, error))
            return false;
    each_name (source, comparison->index.items->sources)
        if (!open_source(comparison, source, error))
            return false;
    return true;
}

/* The store is read first. If the source were, a newer mark could reach the store in between, and look like a version
 * that the source never gave out. */
static bool check_source(struct databases *databases, const char *index, const char *source, const char *store,
                         struct error *error)
{
    struct pg *pg = databases_store(databases, store, error);
    int64_t marked = 0, issued = 0;
    struct lineage lineage;

    if (!pg || !pg_number(pg, &marked, error, "select outdex.marked_version($1, $2)", index, source))
        return error_wrap(error, "store %s", store);
    pg = databases_source(databases, source, error);
    if (!pg || !pg_number(pg, &issued, error, "select last_value from outdex.last_version"))
        return error_wrap(error, "source %s", source);
    if (!lineage_read(pg, ROLE_SOURCE, &lineage, error))
        return error_wrap(error, "source %s", source);
    if (lineage.has_seen_other)
        return lineage_refuse(ROLE_SOURCE, error) || error_wrap(error, "source %s", source);
    if (marked <= issued)
        return true;
    error_record(error, ERROR_ANSWER_IS_NO, "source %s is behind its store %s, so nothing is mended", source, store);
    return error_remedy(error, "If it was restored, a running daemon heals that by itself. If it is a copy, give the "
                               "file the original's connection string");
}

static bool check_sources_of(struct databases *databases, const struct applied_index *index, struct error *error)
{
    each_name (store, index->definition.stores)
        each_name (source, index->sources)
            if (!check_source(databases, index->name, source, store, error))
                return false;
    return true;
}

bool comparison_check_sources(const struct comparison *comparison, struct error *error)
{
    return check_sources_of(comparison->databases, comparison->index.items, error);
}

static bool await_index(const struct comparison *comparison, struct applied_indexes index, struct error *error)
{
    struct error cause;

    if (await_indexes(comparison->databases, index, comparison->timeout_ms, error))
        return true;
    /* The wait also times out if the file names a copy of a source. The user should then hear that, and not be told to
     * start a daemon. */
    if (error->kind == ERROR_ANSWER_IS_NO && !check_sources_of(comparison->databases, index.items, &cause) &&
        cause.kind == ERROR_ANSWER_IS_NO)
        *error = cause;
    return false;
}

bool comparison_open(struct comparison *comparison, struct error *error)
{
    struct names name = {&comparison->name, 1};
    AUTO_INDEXES struct applied_indexes awaited = {0};

    /* The index is looked up a second time, since a redefinition may have ended during the wait. */
    if (!databases_indexes(comparison->databases, name, &awaited, error) || !await_index(comparison, awaited, error) ||
        !databases_indexes(comparison->databases, name, &comparison->index, error) ||
        !comparison_prepare(comparison, error))
        return false;
    each (store, comparison->stores)
        if (!pg_reuse_plans(store->pg, error))
            return false;
    each (source, comparison->sources)
        if (!pg_reuse_plans(source->pg, error))
            return false;
    return true;
}

void comparison_finish(struct comparison *comparison)
{
    each (store, comparison->stores) {
        json_decref(store->json);
        names_finish(&store->range_digest_sql);
        names_finish(&store->range_holdings_sql);
    }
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
