/* Finds suspects a page at a time: rows whose entries disagree with them, and then entries that have no row. */
#include "audit/comparison.h"
#include "common/pg/rows.h"

enum {
    MOST_SUSPECTS = 8000
};

/* The columns of a page of holdings. */
enum {
    HELD_KEY,
    HELD_SOURCE,
    HELD_IS_FED,
    HELD_POSITION,
};

static void show_progress(struct verification *verification, const char *stage, int64_t done, int64_t total)
{
    AUTO_FREE char *activity = text_format("%s: checking %s", verification->name, stage);

    progress_show(&verification->progress, activity, done, total);
}

static bool judge_when_over(struct verification *verification, size_t most, struct error *error)
{
    size_t waiting = 0;

    for (size_t i = 0; i < verification->source_count; i++)
        waiting += json_array_size(verification->sources[i].suspects);
    for (size_t i = 0; waiting > most && i < verification->source_count; i++)
        if (!judge_suspects(verification, &verification->sources[i], error))
            return false;
    return true;
}

static bool compare_rows(struct verification *verification, struct verified_source *source, const json_t *keys,
                         struct error *error)
{
    AUTO_ROWS struct checked_rows rows = checked_rows_of(verification, keys);
    int64_t last_version = 0;

    if (!look_at_source(verification, source, rows, error) || !look_at_entries(verification, source, rows, error) ||
        !look_at_version(source, &last_version, error))
        return false;
    for (size_t i = 0; i < rows.count; i++)
        if (apparent_drift(verification, &rows.items[i], last_version) != DRIFT_NONE)
            json_array_append(source->suspects, rows.items[i].key);
    verification->findings.rows += (int64_t)rows.count;
    return true;
}

static bool scan_source(struct verification *verification, struct verified_source *source, int64_t all_rows,
                        struct error *error)
{
    AUTO_FREE char *last = NULL;

    do {
        const char *statement = member_text(source->statements, last ? "scan_next" : "scan_first");
        AUTO_JSON json_t *keys = gather_json(source->pg, error, statement, last, PG_INTEGER(VERIFY_PAGE_ROWS));

        if (!keys)
            return error_wrap(error, "source %s", source->name);
        if (!compare_rows(verification, source, keys, error) || !judge_when_over(verification, MOST_SUSPECTS, error))
            return false;
        show_progress(verification, "rows", verification->findings.rows, all_rows);
        text_replace(&last, cell_text(keys, VERIFY_PAGE_ROWS - 1));
    } while (last);
    return true;
}

static bool suspect_absent(struct verified_source *source, json_t *keys, struct error *error)
{
    AUTO_FREE char *list = json_text(keys);
    AUTO_JSON json_t *absent = gather_rows(source->pg, error, member_text(source->statements, "absent"), list);

    if (!absent && !is_row_fault(error))
        return error_wrap(error, "source %s", source->name);
    if (absent) {
        each_item (line, absent)
            json_array_append(source->suspects, json_array_get(line, 0));
        return true;
    }
    if (json_array_size(keys) == 1)
        return json_array_extend(source->suspects, keys) == 0;

    /* One of the keys is not of the identity's type. */
    AUTO_JSON json_t *halves = json_pack("[[] []]");
    each_item (key, keys)
        json_array_append(json_array_get(halves, key_at % 2), key);
    return suspect_absent(source, json_array_get(halves, 0), error) &&
           suspect_absent(source, json_array_get(halves, 1), error);
}

static void add_to_group(json_t *groups, const char *name, json_t *item)
{
    if (!json_object_get(groups, name))
        json_object_set_new(groups, name, json_array());
    json_array_append(json_object_get(groups, name), item);
}

static bool compare_holdings(struct verification *verification, const json_t *page, struct error *error)
{
    AUTO_JSON json_t *fed = json_object();
    AUTO_JSON json_t *strays = json_object();

    each_item (line, page)
        add_to_group(cell_flag(line, HELD_IS_FED) ? fed : strays, cell_text(line, HELD_SOURCE),
                     json_array_get(line, HELD_KEY));
    for (size_t i = 0; i < verification->source_count; i++) {
        json_t *keys = json_object_get(fed, verification->sources[i].name);

        if (keys && !suspect_absent(&verification->sources[i], keys, error))
            return false;
    }
    each_member (source, keys, strays)
        if (!judge_strays(verification, source, keys, error))
            return false;
    return true;
}

static bool scan_store(struct verification *verification, const struct verified_store *store, int64_t *done,
                       struct error *error)
{
    AUTO_FREE char *position = NULL;

    do {
        const char *statement = member_text(store->statements, position ? "holdings_next" : "holdings_first");
        AUTO_JSON json_t *page = gather_rows(store->pg, error, statement, position, PG_INTEGER(VERIFY_PAGE_ROWS));

        if (!page)
            return error_wrap(error, "store %s", store->name);
        if (!compare_holdings(verification, page, error) || !judge_when_over(verification, MOST_SUSPECTS, error))
            return false;
        *done += (int64_t)json_array_size(page);
        show_progress(verification, "entries", *done, verification->findings.rows);
        text_replace(&position, cell_text(json_array_get(page, json_array_size(page) - 1), HELD_POSITION));
    } while (position);
    return judge_when_over(verification, 0, error);
}

bool scan_index(struct verification *verification, struct error *error)
{
    int64_t all_rows = 0, done = 0;

    for (size_t i = 0; i < verification->source_count; i++)
        all_rows += member_integer(verification->sources[i].statements, "rows");
    for (size_t i = 0; i < verification->source_count; i++)
        if (!scan_source(verification, &verification->sources[i], all_rows, error))
            return false;
    if (!judge_when_over(verification, 0, error))
        return false;
    progress_finish(&verification->progress);
    for (; verification->stores_scanned < verification->store_count; verification->stores_scanned++)
        if (!scan_store(verification, &verification->stores[verification->stores_scanned], &done, error))
            return false;
    return true;
}
