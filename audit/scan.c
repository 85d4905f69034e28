#include "audit/scan.h"

#include "audit/judge.h"
#include "audit/look.h"
#include "common/pg/bisect.h"
#include "common/pg/rows.h"

enum {
    MOST_SUSPECTS = 8000
};

/* The columns of a page of a store's entries. */
enum {
    HELD_KEY,
    HELD_SOURCE,
    HELD_IS_KNOWN,
    HELD_POSITION,
};

static void show_progress(struct comparison *comparison, const char *stage, int64_t done, int64_t total)
{
    AUTO_FREE char *activity = text_format("%s: checking %s", comparison->name, stage);

    progress_show(&comparison->progress, activity, done, total);
}

static bool judge_when_over(struct comparison *comparison, size_t most, struct error *error)
{
    size_t waiting = 0;

    each (source, comparison->sources)
        waiting += json_array_size(source->suspects);
    for (size_t i = 0; waiting > most && i < comparison->sources.count; i++)
        if (!judge_suspects(comparison, &comparison->sources.items[i], error))
            return false;
    return true;
}

static bool compare_rows(struct comparison *comparison, struct compared_source *source, const json_t *keys,
                         struct error *error)
{
    AUTO_ROWS struct checked_rows rows = checked_rows_of(comparison, keys);
    int64_t last_version = 0;

    if (!look_at_source(comparison, source, rows, error) || !look_at_entries(comparison, source, rows, error) ||
        !look_at_version(source, &last_version, error))
        return false;
    for (size_t i = 0; i < rows.count; i++)
        if (apparent_drift(comparison, &rows.items[i], last_version) != DRIFT_NONE)
            json_array_append(source->suspects, rows.items[i].key);
    comparison->findings.rows += (int64_t)rows.count;
    return true;
}

static bool scan_source(struct comparison *comparison, struct compared_source *source, int64_t all_rows,
                        struct error *error)
{
    AUTO_FREE char *last = NULL;

    do {
        const char *statement = last ? source->next_page_sql : source->first_page_sql;
        AUTO_JSON json_t *keys = rows_json(source->pg, error, statement, last, PG_INTEGER(COMPARED_PAGE_ROWS));

        if (!keys)
            return error_wrap(error, "source %s", source->name);
        if (!compare_rows(comparison, source, keys, error) || !judge_when_over(comparison, MOST_SUSPECTS, error))
            return false;
        show_progress(comparison, "rows", comparison->findings.rows, all_rows);
        text_replace(&last, cell_text(keys, COMPARED_PAGE_ROWS - 1));
    } while (last);
    return true;
}

struct held_keys {
    struct compared_source *source;
    const json_t *keys;
};

static bool suspect_absent(void *context, size_t first, size_t *count, struct error *error)
{
    const struct held_keys *held = context;
    AUTO_JSON json_t *some = json_array();

    for (size_t i = first; i < first + *count; i++)
        json_array_append(some, json_array_get(held->keys, i));
    AUTO_FREE char *list = json_text(some);
    AUTO_JSON json_t *absent = rows_query(held->source->pg, error, held->source->absent_sql, list);
    each_item (line, absent)
        json_array_extend(held->source->suspects, line);
    return absent || error_wrap(error, "source %s", held->source->name);
}

/* The source refuses this key, so it is not of the identity's type. */
static bool suspect_refused(void *context, size_t place, struct error *error)
{
    const struct held_keys *held = context;

    (void)error;
    json_array_append(held->source->suspects, json_array_get(held->keys, place));
    return true;
}

static void add_to_group(json_t *groups, const char *name, json_t *item)
{
    if (!json_object_get(groups, name))
        json_object_set_new(groups, name, json_array());
    json_array_append(json_object_get(groups, name), item);
}

static bool compare_holdings(struct comparison *comparison, const json_t *page, struct error *error)
{
    AUTO_JSON json_t *known = json_object();
    AUTO_JSON json_t *strays = json_object();

    each_item (line, page)
        add_to_group(cell_flag(line, HELD_IS_KNOWN) ? known : strays, cell_text(line, HELD_SOURCE),
                     json_array_get(line, HELD_KEY));
    each (source, comparison->sources) {
        struct held_keys held = {source, json_object_get(known, source->name)};

        if (!bisect(&(struct bisection){suspect_absent, suspect_refused, .context = &held}, 0,
                    &(size_t){json_array_size(held.keys)}, error))
            return false;
    }
    each_member (source, keys, strays)
        if (!judge_strays(comparison, source, keys, error))
            return false;
    return true;
}

static bool scan_store(struct comparison *comparison, const struct compared_store *store, int64_t *done,
                       struct error *error)
{
    AUTO_FREE char *position = NULL;

    do {
        const char *statement = position ? store->next_page_sql : store->first_page_sql;
        AUTO_JSON json_t *page = rows_query(store->pg, error, statement, position, PG_INTEGER(COMPARED_PAGE_ROWS));

        if (!page)
            return error_wrap(error, "store %s", store->name);
        if (!compare_holdings(comparison, page, error) || !judge_when_over(comparison, MOST_SUSPECTS, error))
            return false;
        *done += (int64_t)json_array_size(page);
        show_progress(comparison, "entries", *done, comparison->findings.rows);
        text_replace(&position, cell_text(json_array_get(page, json_array_size(page) - 1), HELD_POSITION));
    } while (position);
    return judge_when_over(comparison, 0, error);
}

bool scan_index(struct comparison *comparison, struct error *error)
{
    int64_t all_rows = 0, done = 0;

    each (source, comparison->sources)
        all_rows += source->estimated_rows;
    each (source, comparison->sources)
        if (!scan_source(comparison, source, all_rows, error))
            return false;
    if (!judge_when_over(comparison, 0, error))
        return false;
    progress_finish(&comparison->progress);
    for (; comparison->stores_scanned < comparison->stores.count; comparison->stores_scanned++)
        if (!scan_store(comparison, &comparison->stores.items[comparison->stores_scanned], &done, error))
            return false;
    return true;
}
