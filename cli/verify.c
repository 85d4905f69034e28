/* outdex verify: compares indexes with their sources, under live writes. */
#include "audit/comparison.h"

#include "cli/command.h"
#include "cli/table.h"
#include "common/pg/await.h"
#include "common/pg/rows.h"

const char *drift_name(enum drift drift)
{
    static const char *const names[] = {"none", "missing", "extra", "different"};

    return names[drift];
}

static bool open_store(struct verification *verification, const char *name, struct error *error)
{
    struct verified_store *store = &verification->stores[verification->store_count++];

    store->name = name;
    store->pg = fleet_store(verification->fleet, name, error);
    if (!store->pg || !pg_reuse_plans(store->pg, error))
        return false;
    store->statements = gather_json(store->pg, error, "select outdex.checking_statements($1)", verification->name);
    return store->statements || error_wrap(error, "store %s", name);
}

static bool open_source(struct verification *verification, const char *name, struct error *error)
{
    struct verified_source *source = &verification->sources[verification->source_count++];
    AUTO_FREE char *definition = json_text(verification->definition);

    *source = (struct verified_source){.name = name, .suspects = json_array(), .stride = 1};
    source->pg = fleet_source(verification->fleet, name, error);
    if (!source->pg || !pg_reuse_plans(source->pg, error))
        return false;
    source->statements = gather_json(source->pg, error, "select outdex.reading_statements($1)", definition);
    if (member_text(source->statements, "problem"))
        return error_set(error, ERROR_ANSWER_IS_NO, "source %s: %s", name, member_text(source->statements, "problem"));
    return source->statements || error_wrap(error, "source %s", name);
}

/* The index is looked up anew, since a redefinition may have ended during the wait. */
static bool open_index(struct verification *verification, json_t *index, struct error *error)
{
    AUTO_JSON json_t *awaited = json_pack("{sO}", verification->name, index);
    AUTO_JSON json_t *names = json_pack("[s]", verification->name);

    if (!await_indexes(verification->fleet, awaited, verification->timeout_ms, NULL, error))
        return false;
    verification->index = fleet_indexes(verification->fleet, names, error);
    if (!verification->index)
        return false;

    const json_t *current = json_object_get(verification->index, verification->name);
    const json_t *sources = json_object_get(current, "sources");
    verification->definition = json_object_get(current, "definition");
    const json_t *stores = json_object_get(verification->definition, "stores");
    verification->stores = allocate(json_array_size(stores), sizeof *verification->stores);
    verification->sources = allocate(json_array_size(sources) + 1, sizeof *verification->sources);
    each_item (store, stores)
        if (!open_store(verification, json_string_value(store), error))
            return false;
    each_item (source, sources)
        if (!open_source(verification, json_string_value(source), error))
            return false;
    return true;
}

static void verification_finish(struct verification *verification)
{
    for (size_t i = 0; i < verification->store_count; i++)
        json_decref(verification->stores[i].statements);
    for (size_t i = 0; i < verification->source_count; i++) {
        json_decref(verification->sources[i].statements);
        json_decref(verification->sources[i].suspects);
    }
    free(verification->stores);
    free(verification->sources);
    json_decref(verification->index);
    json_decref(verification->findings.samples);
}

static int64_t all_drift(const struct findings *findings)
{
    return findings->drifted[DRIFT_MISSING] + findings->drifted[DRIFT_EXTRA] + findings->drifted[DRIFT_DIFFERENT];
}

static void report_json(const char *name, const struct findings *findings)
{
    AUTO_JSON json_t *report = json_pack("{ss sI}", "index", name, "rows", (json_int_t)findings->rows);

    for (enum drift drift = DRIFT_MISSING; drift < DRIFT_KINDS; drift++)
        json_object_set_new(report, drift_name(drift), json_integer(findings->drifted[drift]));
    json_object_set_new(report, "dead_letters", json_integer(findings->dead_letters));
    json_object_set_new(report, "busy", json_integer(findings->busy));
    json_object_set_new(report, "repaired", json_integer(findings->repaired));
    json_object_set(report, "samples", findings->samples);
    print_json_line(report);
}

static void report_text(const char *name, const struct findings *findings, bool repair)
{
    if (all_drift(findings) == 0)
        print_readable("%s: exact, over %" PRId64 " rows", name, findings->rows);
    else
        print_readable("%s: %" PRId64 " missing, %" PRId64 " extra, %" PRId64 " different, over %" PRId64 " rows", name,
                       findings->drifted[DRIFT_MISSING], findings->drifted[DRIFT_EXTRA],
                       findings->drifted[DRIFT_DIFFERENT], findings->rows);
    each_item (sample, findings->samples) {
        AUTO_FREE char *identity = json_text(json_object_get(sample, "identity"));

        print_readable("  %-9s  %s on source %s%s", member_text(sample, "kind"), identity,
                       member_text(sample, "source"), member_flag(sample, "dead_letter") ? " (a dead letter)" : "");
    }
    if (all_drift(findings) > (int64_t)json_array_size(findings->samples))
        printf("  and %" PRId64 " more\n", all_drift(findings) - (int64_t)json_array_size(findings->samples));
    if (findings->busy)
        printf("  not judged, being rewritten all the while: %" PRId64 "\n", findings->busy);
    if (repair && all_drift(findings))
        printf("  repaired %" PRId64 " of %" PRId64 "\n", findings->repaired, all_drift(findings));
}

/* Adds the rows that are still wrong to `wrong`, and the dead letters that were met to `parked`. */
static bool verify_index(struct verification verification, json_t *index, bool as_json, int64_t *wrong, int64_t *parked,
                         struct error *error)
{
    const struct findings *findings = &verification.findings;

    verification.findings.samples = json_array();
    bool succeeded = open_index(&verification, index, error) && scan_index(&verification, error);
    progress_finish(&verification.progress);
    if (succeeded && as_json)
        report_json(verification.name, findings);
    else if (succeeded)
        report_text(verification.name, findings, verification.repair);
    fflush(stdout);
    *wrong += all_drift(findings) - findings->repaired;
    *parked += findings->dead_letters;
    verification_finish(&verification);
    return succeeded || error_wrap(error, "verifying %s", verification.name);
}

static bool verify(const struct invocation *invocation, struct error *error)
{
    AUTO_FLEET struct fleet fleet = fleet_of(invocation->config, "verify");
    struct verification settings = {.fleet = &fleet, .repair = member_flag(invocation->flags, "repair")};
    const char *timeout = member_text(invocation->flags, "timeout");
    int64_t wrong = 0, parked = 0;

    if (!duration_parse(timeout ? timeout : "5m", &settings.timeout_ms, error))
        return error_wrap(error, "--timeout");
    AUTO_JSON json_t *indexes = fleet_indexes(&fleet, invocation->arguments, error);
    each_member (name, index, indexes) {
        settings.name = name;
        if (!verify_index(settings, index, member_flag(invocation->flags, "json"), &wrong, &parked, error))
            return false;
    }
    if (wrong == 0)
        return indexes != NULL;
    error_record(error, ERROR_ANSWER_IS_NO, "%" PRId64 " %s %s", wrong, wrong == 1 ? "row" : "rows",
                 settings.repair ? "could not be repaired" : "drifted");
    if (settings.repair || parked == wrong)
        return error_remedy(error, "`outdex dlq list` shows why rows are refused");
    return error_remedy(error, "Run `outdex verify --repair`");
}

const struct command verify_command = {
    .name = "verify",
    .arguments = "[INDEX...]",
    .summary = "Compare indexes with their sources, under live writes",
    .flags = (const struct flag[]){{"repair", NULL, "publish the rows that drifted again, and check the result"},
                                   {"timeout", "DURATION", "for each wait for an index to catch up (default: 5m)"},
                                   JSON_FLAG,
                                   {0}},
    .run = verify,
};
