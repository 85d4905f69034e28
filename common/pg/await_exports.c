#include "common/pg/await_exports.h"

#include "common/clock.h"
#include "common/explanation.h"
#include "common/pg/constants.h"
#include "common/pg/rows.h"
#include "common/progress.h"
#include "common/task.h"

enum {
    PAUSE_MS = 25,
    ABSENCE_MS = 2 * LEASE_SECONDS * 1000,
};

struct waiting {
    struct databases *databases;
    const struct applied_index *index;
    int64_t began, deadline;
    json_t *json;
    struct export_status status;
    struct progress_line progress;
};

struct export_status export_status_decode(const json_t *json)
{
    return (struct export_status){member_text(json, "to"),
                                  member_text(json, "table"),
                                  member_text(json, "error"),
                                  .is_open = member_flag(json, "is_open"),
                                  .is_built = member_flag(json, "is_built"),
                                  .is_recovering = member_flag(json, "is_recovering"),
                                  .first_pass = member_integer(json, "first_pass"),
                                  .is_restarted = member_flag(json, "is_restarted"),
                                  .serial = member_integer(json, "serial"),
                                  .first_due = member_integer(json, "first_due"),
                                  .first_note = member_integer(json, "first_note"),
                                  .last_note = member_integer(json, "last_note"),
                                  .scan = member_integer(json, "scan"),
                                  .unsent = member_integer(json, "unsent"),
                                  .total = member_integer(json, "total"),
                                  .dead_letters = member_integer(json, "dead_letters"),
                                  .lag_seconds = json_number_value(json_object_get(json, "lag_seconds")),
                                  .idle_seconds = json_number_value(json_object_get(json, "idle_seconds"))};
}

static struct waiting waiting_of(struct databases *databases, const struct applied_index *index, int64_t began,
                                 int64_t timeout_ms)
{
    return (struct waiting){databases, index, began, .deadline = timeout_ms < 0 ? INT64_MAX : began + timeout_ms};
}

static void waiting_finish(struct waiting *waiting)
{
    progress_finish(&waiting->progress);
    json_decref(waiting->json);
}

#define AUTO_WAITING __attribute__((cleanup(waiting_finish)))

static json_t *ask(const struct waiting *waiting, const char *store, const char *sql, struct error *error)
{
    struct pg *pg = databases_store(waiting->databases, store, error);

    return pg ? rows_json(pg, error, sql, waiting->index->name) : NULL;
}

static const char *first_store_of(const struct waiting *waiting)
{
    return waiting->index->stores.items[0];
}

static bool read_status(struct waiting *waiting, const char *store, struct error *error)
{
    json_decref(waiting->json);
    waiting->json = ask(waiting, store, "select outdex.export_state($1)", error);
    waiting->status = export_status_decode(waiting->json);
    return waiting->json != NULL;
}

/* Pauses and reads the status again. Fails at the deadline, or if no daemon is running the export. */
static bool pause_and_read(struct waiting *waiting, const char *store, struct error *error)
{
    const struct export_status *first = &waiting->status;

    if (!text_equal(store, first_store_of(waiting)) && !read_status(waiting, first_store_of(waiting), error))
        return false;
    if (clock_ms() >= waiting->deadline) {
        AUTO_FREE char *cause = explanation_sentences(first->error);

        error_record(error, ERROR_ANSWER_IS_NO, "timed out waiting for the export of %s to %s%s%s",
                     waiting->index->name, first->target, cause ? ": " : "", cause ? cause : "");
        return error_remedy(error, "See what `outdex status` says");
    }
    if (clock_ms() - waiting->began > ABSENCE_MS && first->idle_seconds * 1000 > ABSENCE_MS) {
        error_record(error, ERROR_ANSWER_IS_NO, "no daemon is running the export of %s to %s", waiting->index->name,
                     first->target);
        return error_remedy(error, "Start `outdex run` with a file that has it under `exports`");
    }
    if (first->total)
        progress_show(&waiting->progress, first->table, first->total - first->unsent, first->total);
    task_sleep(PAUSE_MS);
    return read_status(waiting, store, error);
}

/* A change reaches the service in up to three steps, and this waits for each in turn:
 * 1. The exporter reads the change's note in each store, and updates outdex.entities.
 * 2. Any pass over all entries that was requested, as after a swap, finishes.
 * 3. The exporter sends the entities that are due. */
static bool await_export(struct waiting *waiting, struct error *error)
{
    const struct export_status *now = &waiting->status;

    each_name (store, waiting->index->stores) {
        if (!read_status(waiting, store, error))
            return false;
        while (now->is_restarted)
            if (!pause_and_read(waiting, store, error))
                return false;
        for (int64_t last = now->last_note; now->first_note && now->first_note <= last;)
            if (!pause_and_read(waiting, store, error))
                return false;
    }
    if (!now->target)
        return true;
    AUTO_JSON json_t *hastened =
        ask(waiting, first_store_of(waiting), "select null from outdex.hasten_export($1)", error);
    if (!hastened || !read_status(waiting, first_store_of(waiting), error))
        return false;
    for (int64_t last = now->serial;
         now->target && (now->is_recovering || !now->is_open || (now->first_pass && now->first_pass <= last));)
        if (!pause_and_read(waiting, first_store_of(waiting), error))
            return false;
    for (int64_t last = now->serial; now->target && (!now->is_open || (now->first_due && now->first_due <= last));) {
        last = now->is_open ? last : INT64_MAX; /* if the exported table was deleted, everything is sent again */
        if (!pause_and_read(waiting, first_store_of(waiting), error))
            return false;
        last = last == INT64_MAX ? now->serial : last;
    }
    return true;
}

bool await_exports(struct databases *databases, struct applied_indexes indexes, int64_t timeout_ms, struct error *error)
{
    int64_t began = clock_ms();

    each (index, indexes) {
        AUTO_WAITING struct waiting waiting = waiting_of(databases, index, began, timeout_ms);

        if (!index->has_export)
            continue;
        if (!await_export(&waiting, error))
            return false;
        index->dead_letters = greatest(index->dead_letters, 0) + waiting.status.dead_letters;
    }
    return true;
}

/* The timeout restarts for as long as the exporter reports no error, since scanning a large table may take any time. */
static bool run_scan(struct waiting *waiting, bool repairs, int64_t timeout_ms, struct error *error)
{
    const struct export_status *now = &waiting->status;

    for (int64_t scan = 0; now->target;) {
        if (scan && scan == member_integer(json_object_get(waiting->json, "findings"), "scan"))
            return true;
        if (scan != now->scan || !scan) {
            AUTO_JSON json_t *begun =
                ask(waiting, first_store_of(waiting),
                    repairs ? "select outdex.request_scan($1, 'repair')" : "select outdex.request_scan($1, 'check')",
                    error);

            if (!begun)
                return false;
            scan = json_integer_value(begun);
        }
        if (!now->error && timeout_ms >= 0)
            waiting->deadline = clock_ms() + greatest(timeout_ms, PAUSE_MS);
        if (!pause_and_read(waiting, first_store_of(waiting), error))
            return false;
    }
    return true;
}

json_t *await_export_scan(struct databases *databases, struct applied_index *index, bool repairs, int64_t timeout_ms,
                          struct error *error)
{
    AUTO_WAITING struct waiting waiting = waiting_of(databases, index, clock_ms(), timeout_ms);

    if (!index->has_export)
        return json_null();
    if (!await_export(&waiting, error) || !run_scan(&waiting, repairs, timeout_ms, error))
        return NULL;
    json_t *scanned = json_incref(waiting.json);
    if (!repairs || await_exports(databases, (struct applied_indexes){index, 1}, timeout_ms, error))
        return scanned;
    json_decref(scanned);
    return NULL;
}
