/* A retry never replays the parked record, which may be old. It has the source publish the row as it is now. */
#include "cli/dlq/dlq.h"
#include "cli/table.h"
#include "common/embedded.h"
#include "common/pg/await.h"
#include "common/pg/rows.h"

enum {
    MOST_FAILURES_SHOWN = 20
};

struct mending {
    const struct selection *selection;
    int64_t timeout_ms;
    size_t done, failed;
};

static void print_outcome(const json_t *letter, const char *outcome, const char *cause)
{
    AUTO_JSON json_t *line =
        json_pack("{sO sO sO sO ss ss?}", "id", json_object_get(letter, "id"), "index",
                  json_object_get(letter, "index"), "source", json_object_get(letter, "source"), "identity",
                  json_object_get(letter, "identity"), "outcome", outcome, "error", cause);

    print_json_line(line);
}

static bool republish(const struct selection *selection, const char *name, const json_t *letters, struct error *error)
{
    const json_t *index = json_object_get(selection->indexes, name);

    each_item (source, json_object_get(index, "sources")) {
        AUTO_JSON json_t *identities = json_array();

        each_item (letter, letters)
            if (json_equal(json_object_get(letter, "source"), source) && letter_has_row(selection, letter))
                json_array_append(identities, json_object_get(letter, "identity"));
        if (json_array_size(identities) == 0)
            continue;

        struct pg *pg = fleet_source(selection->fleet, json_string_value(source), error);
        AUTO_FREE char *list = json_text(identities);
        if (!pg || !pg_run(pg, error, "select outdex.republish($1, $2)",
                           member_text(json_object_get(index, "definition"), "table"), list))
            return error_wrap(error, "republishing rows of source %s", json_string_value(source));
    }
    return true;
}

/* `again` is what is parked under the letter's id now, or NULL. */
static void report_retry(struct mending *mending, const json_t *letter, const json_t *again)
{
    bool has_row = letter_has_row(mending->selection, letter);

    mending->done += !again;
    mending->failed += again != NULL;
    if (mending->selection->as_json)
        print_outcome(letter, !again ? "applied" : has_row ? "failed" : "undecodable", member_text(again, "error"));
    else if (again && mending->failed <= MOST_FAILURES_SHOWN)
        print_readable("%" PRId64 " %s: %s", member_integer(letter, "id"),
                       has_row ? "failed again" : "names no row, and can only be discarded",
                       member_text(again, "error"));
}

static bool retry_page(void *context, const char *index, const json_t *letters, struct error *error)
{
    struct mending *mending = context;
    struct fleet *fleet = mending->selection->fleet;
    AUTO_JSON json_t *awaited = json_pack("{sO}", index, json_object_get(mending->selection->indexes, index));

    if (!await_daemons(fleet, awaited, error) || !republish(mending->selection, index, letters, error) ||
        !await_indexes(fleet, awaited, mending->timeout_ms, NULL, error))
        return false;

    AUTO_JSON json_t *remaining = letters_remaining(mending->selection, index, letters, error);
    if (!remaining)
        return false;
    each_item (letter, letters)
        report_retry(mending, letter, json_object_get(remaining, PG_INTEGER(member_integer(letter, "id"))));
    return true;
}

bool dlq_retry(const struct selection *selection, int64_t timeout_ms, struct error *error)
{
    struct mending mending = {.selection = selection, .timeout_ms = timeout_ms};

    if (!letters_visit(selection, retry_page, &mending, error))
        return false;
    if (!selection->as_json)
        printf("Retried %zu: %zu applied, %zu still parked.\n", mending.done + mending.failed, mending.done,
               mending.failed);
    if (mending.failed == 0)
        return true;
    error_record(error, ERROR_ANSWER_IS_NO, "not all dead letters could be applied");
    return error_remedy(error, "`outdex dlq show ID` gives the record and the likely remedy");
}

static bool discard_page(void *context, const char *index, const json_t *letters, struct error *error)
{
    struct mending *mending = context;
    AUTO_JSON json_t *places = json_array();

    each_item (letter, letters)
        json_array_append(places, json_object_get(letter, "internal"));

    AUTO_FREE char *list = json_text(places);
    each_item (store, json_object_get(json_object_get(mending->selection->indexes, index), "stores")) {
        struct pg *pg = fleet_store(mending->selection->fleet, json_string_value(store), error);
        AUTO_JSON json_t *done =
            pg ? gather_rows(pg, error, embedded_text("sql/queries/discard_dead_letters.sql"), index, list) : NULL;

        if (!done)
            return error_wrap(error, "discarding in store %s", json_string_value(store));
    }
    mending->done += json_array_size(letters);
    if (mending->selection->as_json)
        each_item (letter, letters)
            print_outcome(letter, "discarded", member_text(letter, "error"));
    return true;
}

bool dlq_discard(const struct selection *selection, struct error *error)
{
    struct mending mending = {.selection = selection};

    if (!letters_visit(selection, discard_page, &mending, error))
        return false;
    if (!selection->as_json)
        printf("Discarded %zu.%s\n", mending.done,
               mending.done ? " A discarded row stays out of its index until it is next published." : "");
    return true;
}
