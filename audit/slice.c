#include "audit/slice.h"

#include "audit/scan.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/metrics.h"
#include "common/pg/constants.h"
#include "common/pg/lease.h"
#include "common/pg/lineage.h"
#include "common/retry.h"
#include "common/task.h"

enum {
    SLICE_MS = 1000,
    CATCH_UP_MS = 10000, /* an index that lags more is not audited. This must be well below AUDIT_LEASE_SECONDS */
    PAUSES_PER_PERIOD = 50,
    PAUSE_FACTOR = 5,
    LEAST_PAUSE_MS = 200,
    LONGEST_PAUSE_MS = 300000,
};

/* A pass aims to end at this share of the period, which leaves time for what holds it up. */
static const double pass_share = 0.9;

struct slice {
    struct pg *pg; /* of the store that keeps the audit's record */
    int64_t build;
    struct pg_lease lease;
    int64_t period_ms, began_at, pass_began_at; /* the times are on clock_ms */
    struct comparison comparison;
    struct scan_place place;
    int64_t noted_rows; /* of the rows with wrong entries, those that the store's record has */
    bool is_flawed;     /* the pass has met drift that it could not mend, or has left a tenant out */
};

static const char *stage_name(const struct comparison *comparison, size_t stage)
{
    if (stage < comparison->sources.count)
        return comparison->sources.items[stage].name;
    stage -= comparison->sources.count;
    return stage < comparison->stores.count ? comparison->stores.items[stage].name : NULL;
}

static char *encode_place(const struct slice *slice)
{
    const struct scan_place *place = &slice->place;
    AUTO_JSON json_t *json = json_pack("{sI ss? ss? sI sI sI sb sb}", "stage", (json_int_t)place->stage, "database",
                                       stage_name(&slice->comparison, place->stage), "cursor", place->cursor, "done",
                                       (json_int_t)place->done, "page_rows", (json_int_t)place->page_rows, "misses",
                                       (json_int_t)place->misses, "must_walk_stores", place->must_walk_stores,
                                       "is_flawed", slice->is_flawed);

    return json_text(json);
}

/* If a source has come or gone, the saved stage may now mean another database. The pass then begins again. */
static void decode_place(struct slice *slice, const json_t *json)
{
    size_t stage = (size_t)member_integer(json, "stage");

    if (!member_text(json, "database") ||
        !text_equal(member_text(json, "database"), stage_name(&slice->comparison, stage)))
        return;
    slice->place = (struct scan_place){stage,
                                       text_copy(member_text(json, "cursor")),
                                       greatest(member_integer(json, "done"), 0),
                                       member_integer(json, "page_rows"),
                                       member_integer(json, "misses"),
                                       member_flag(json, "must_walk_stores")};
    slice->is_flawed = member_flag(json, "is_flawed");
}

static bool note_findings(struct slice *slice, struct error *error)
{
    int64_t unnoted = slice->comparison.findings.unexplained - slice->noted_rows;

    slice->noted_rows += unnoted;
    return !unnoted || pg_run(slice->pg, error, "select outdex.note_audit_finding($1, $2)", PG_INTEGER(slice->build),
                              PG_INTEGER(unnoted));
}

/* The comparison calls this before each repair, so a finding shows in `status` while its rows are still wrong. */
static bool renew_lease(void *context, struct error *error)
{
    struct slice *slice = context;

    return pg_lease_renew(slice->pg, &slice->lease, error) && note_findings(slice, error);
}

/* Fails if the index lags, is invalid or meets errors. That is not logged, since `status` reports it. */
static bool check_lag(struct databases *databases, const char *index, const char *source, const char *store,
                      struct error *error)
{
    struct pg *store_pg = databases_store(databases, store, error);
    struct pg *source_pg = databases_source(databases, source, error);
    int64_t followed_to = 0, now = 0;

    if (!store_pg || !source_pg ||
        !pg_number(source_pg, &now, error, "select outdex.microseconds(pg_catalog.clock_timestamp())") ||
        !pg_number(store_pg, &followed_to, error, "select outdex.followed_to($1, $2)", index, source))
        return false;
    if (followed_to && (now - followed_to) / 1000 <= CATCH_UP_MS)
        return true;
    error_record(error, ERROR_ANSWER_IS_NO, "the index is not current");
    error->transient = true;
    return false;
}

static bool begin(struct slice *slice, struct audit_connections *connections, const char *home, struct error *error)
{
    struct comparison *comparison = &slice->comparison;
    const struct applied_index *index = comparison->index.items;

    each_name (store, index->definition.stores)
        if (!text_equal(store, home) && !audit_connect(connections, ROLE_STORE, store, error))
            return false;
    each_name (source, index->sources)
        if (!audit_connect(connections, ROLE_SOURCE, source, error))
            return false;
    if (!comparison_check_sources(comparison, error))
        return false;
    each_name (store, index->definition.stores)
        each_name (source, index->sources)
            if (!check_lag(comparison->databases, index->name, source, store, error))
                return false;
    if (!comparison_prepare(comparison, error))
        return false;
    /* Give up now if a table is locked. The later statements would wait for it, and hold up the other audits. */
    each (source, comparison->sources)
        if (!pg_run(source->pg, error, source->touch_sql))
            return error_wrap(error, "source %s", source->name);
    each (store, comparison->stores)
        if (!pg_run(store->pg, error, store->touch_sql))
            return error_wrap(error, "store %s", store->name);
    return true;
}

static double due_share(const struct slice *slice)
{
    return pass_share * scan_next_share(&slice->comparison, &slice->place);
}

static bool work(struct slice *slice, struct error *error)
{
    struct comparison *comparison = &slice->comparison;
    int64_t stop_at = clock_ms() + SLICE_MS;

    while (!scan_is_over(comparison, &slice->place) && clock_ms() < stop_at &&
           (double)(clock_ms() - slice->pass_began_at) >= due_share(slice) * (double)slice->period_ms)
        if (!scan_step(comparison, &slice->place, error))
            return false;
    return scan_settle(comparison, error);
}

static int64_t rows_left_wrong(const struct slice *slice)
{
    const struct findings *findings = &slice->comparison.findings;

    return findings_drift(findings) - findings->refused - findings->repaired;
}

static bool note_drift(const struct slice *slice, bool succeeded, struct error *error)
{
    return pg_run(slice->pg, error, "select outdex.note_audit_drift($1, $2, $3, $4)", PG_INTEGER(slice->build),
                  PG_INTEGER(slice->lease.epoch), PG_INTEGER(rows_left_wrong(slice)), PG_BOOLEAN(succeeded));
}

static void report_drift(struct slice *slice, const char *subject)
{
    const struct findings *findings = &slice->comparison.findings;
    int64_t wrong = findings_drift(findings) - findings->refused;

    metrics_add(METRIC_AUDIT_DRIFT, findings->repaired, slice->comparison.name, NULL);
    slice->is_flawed |= rows_left_wrong(slice) > 0 || findings->left_out;
    if (wrong == 0 || findings->samples.count == 0)
        return;

    const struct drift_sample *sample = findings->samples.items;
    AUTO_FREE char *identity = json_text(sample->identity);
    log_warning(subject, "found drift in %" PRId64 " %s and mended %" PRId64 "; the first was %s: %s on source %s",
                wrong, wrong == 1 ? "row" : "rows", findings->repaired, drift_name(sample->drift), identity,
                sample->source);
}

static bool end_slice(const struct slice *slice, const char *place, const char *share, int64_t pause_ms,
                      struct error *error)
{
    return pg_run(slice->pg, error, "select outdex.end_audit_slice($1, $2, $3, $4, $5, $6::int8 * interval '1 ms')",
                  PG_INTEGER(slice->build), PG_INTEGER(slice->lease.epoch), place, share,
                  PG_INTEGER(slice->comparison.findings.repaired), PG_INTEGER(pause_ms));
}

static bool save(const struct slice *slice, struct error *error)
{
    if (!note_drift(slice, true, error))
        return false;
    if (scan_is_over(&slice->comparison, &slice->place))
        return pg_run(slice->pg, error, "select outdex.end_audit_pass($1, $2, $3, $4)", PG_INTEGER(slice->build),
                      PG_INTEGER(slice->lease.epoch), PG_INTEGER(slice->comparison.findings.repaired),
                      PG_BOOLEAN(!slice->is_flawed));

    AUTO_FREE char *place = encode_place(slice);
    AUTO_FREE char *share = text_format("%.9f", due_share(slice));
    return end_slice(slice, place, share, 0, error);
}

static int64_t pause_of(const struct slice *slice)
{
    int64_t pause_ms = greatest(slice->period_ms / PAUSES_PER_PERIOD, PAUSE_FACTOR * (clock_ms() - slice->began_at));

    return least(greatest(pause_ms, LEAST_PAUSE_MS), LONGEST_PAUSE_MS);
}

/* Ends a slice that has failed, and saves the place at which it began. If a server has refused a value, that may have
 * been the cursor, such as an enum's former label, and so the pass begins again. */
static void put_off(const struct slice *slice, const json_t *place, const struct error *cause)
{
    AUTO_FREE char *kept = error_is(cause, "22") ? NULL : json_text(place);
    struct error error;

    /* If this fails too, the lease runs out by itself. */
    if (!note_drift(slice, false, &error) || !end_slice(slice, kept, NULL, pause_of(slice), &error))
        return;
}

static void report_failure(struct audit_connections *connections, const char *subject, const struct error *error)
{
    retry_failed(&(struct retry){0}, subject, error);
    if (!error->transient && error->kind == ERROR_SERVER)
        audit_disconnect(connections);
}

static enum slice_outcome run(struct audit_connections *connections, struct pg *pg, const char *home, json_t *taken)
{
    const char *name = member_text(taken, "index");
    AUTO_FREE char *subject = text_format("audit of %s", name);
    struct error error = {0};
    struct slice slice = {
        pg,
        member_integer(taken, "build"),
        pg_lease_of(AUDIT_LEASE, member_integer(taken, "build"), AUDIT_LEASE_SECONDS),
        connections->databases.config->audit_ms,
        clock_ms(),
        clock_ms() - member_integer(taken, "elapsed_ms"),
        .comparison = {&connections->databases, name, CATCH_UP_MS, true, renew_lease, .slice = &slice}};

    slice.lease.epoch = member_integer(taken, "epoch");
    list_add(slice.comparison.index,
             (struct applied_index){
                 text_copy(name), json_incref(taken), index_definition_decode(json_object_get(taken, "definition")),
                 names_decode(json_object_get(taken, "sources")),
                 .stores = names_decode(json_object_get(json_object_get(taken, "definition"), "stores"))});
    bool succeeded = begin(&slice, connections, home, &error);
    if (succeeded) {
        decode_place(&slice, json_object_get(taken, "place"));
        succeeded = work(&slice, &error);
    }
    report_drift(&slice, subject);
    succeeded = succeeded && save(&slice, &error);
    if (!succeeded) {
        put_off(&slice, json_object_get(taken, "place"), &error);
        report_failure(connections, subject, &error);
    }
    free(slice.place.cursor);
    comparison_finish(&slice.comparison);
    /* This process's file is at fault, so let a daemon with another file take the next slice. */
    if (error.kind == ERROR_USAGE)
        task_sleep(2 * pause_of(&slice));
    return succeeded ? SLICE_WORKED : SLICE_PUT_OFF;
}

enum slice_outcome slice_take(struct audit_connections *connections, const char *store)
{
    static const char sql[] = "select outdex.begin_audit_slice($1::int8 * interval '1 ms', " PG_LEASE_PID(
        "$2") ") "
              "from outdex.check_prefix('store', $3), " SCHEMA_VERSION_CHECK;
    struct error error = {0};
    struct pg *pg = audit_connect(connections, ROLE_STORE, store, &error);
    AUTO_JSON json_t *taken =
        pg ? pg_json(pg, &error, sql, PG_INTEGER(connections->databases.config->audit_ms), PG_BOOLEAN(pg_is_pooled(pg)),
                     lineage_prefix_of(connections->databases.config))
           : NULL;

    if (!taken) {
        AUTO_FREE char *subject = text_format("audit in store %s", store);

        retry_failed(&(struct retry){0}, subject, &error);
    }
    return json_is_object(taken) ? run(connections, pg, store, taken) : SLICE_NONE_DUE;
}
