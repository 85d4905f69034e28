#include "cli/dlq/mend.h"

#include "cli/table.h"
#include "common/embedded.h"
#include "common/pg/await.h"
#include "common/pg/await_exports.h"
#include "common/pg/rows.h"

enum {
    MOST_FAILURES_SHOWN = 20
};

struct mending {
    const struct selection *selection;
    int64_t timeout_ms;
    size_t done, failed;
};

static void print_outcome(const struct applied_index *index, const struct letter *letter, const char *outcome,
                          const char *cause)
{
    AUTO_JSON json_t *line =
        json_pack("{sI ss ss? sO ss ss?}", "id", (json_int_t)letter->id, "index", index->name, "source", letter->source,
                  "identity", letter->identity, "outcome", outcome, "error", cause);

    print_json_line(line);
}

static bool republish(const struct selection *selection, const struct applied_index *index, struct letters letters,
                      struct error *error)
{
    each_name (source, index->sources) {
        AUTO_JSON json_t *identities = json_array();

        each (letter, letters)
            if (text_equal(letter->source, source) && letter_has_row(index, letter))
                json_array_append(identities, letter->identity);
        if (json_array_size(identities) == 0)
            continue;

        struct pg *pg = databases_source(selection->databases, source, error);
        AUTO_FREE char *list = json_text(identities);
        if (!pg || !pg_run(pg, error, "select outdex.republish($1, $2)", index->definition.table, list))
            return error_wrap(error, "republishing rows of source %s", source);
    }
    return true;
}

static void report_retry(struct mending *mending, const struct applied_index *index, const struct letter *letter,
                         struct letters remaining)
{
    bool has_row = letter_has_row(index, letter);
    const char *again = NULL; /* the error that it is parked with now */

    each (parked, remaining)
        if (parked->id == letter->id)
            again = parked->error;
    mending->done += !again;
    mending->failed += again != NULL;
    if (mending->selection->as_json)
        print_outcome(index, letter, !again ? "applied" : has_row ? "failed" : "undecodable", again);
    else if (again && mending->failed <= MOST_FAILURES_SHOWN)
        print_readable("%" PRId64 " %s: %s", letter->id,
                       has_row ? "failed again" : "names no row, and can only be discarded", again);
}

static bool has_entities(struct letters letters)
{
    each (letter, letters)
        if (member_text(letter->fields, "export"))
            return true;
    return false;
}

static char *places_of(struct letters letters)
{
    AUTO_JSON json_t *places = json_array();

    each (letter, letters)
        json_array_append(places, letter->place);
    return json_text(places);
}

/* An export keeps its own dead letters, in the index's first store. */
static bool mend_entities(struct databases *databases, const struct applied_index *index, struct letters letters,
                          bool is_retry, struct error *error)
{
    if (!has_entities(letters))
        return true;
    struct pg *pg = databases_store(databases, index->stores.items[0], error);
    AUTO_FREE char *places = places_of(letters);
    AUTO_JSON json_t *done =
        pg ? rows_query(pg, error, "select outdex.mend_entities($1, $2, $3)", index->name, places, PG_BOOLEAN(is_retry))
           : NULL;
    return done != NULL;
}

static bool retry_page(void *context, struct applied_index *index, struct letters letters, struct error *error)
{
    struct mending *mending = context;
    struct databases *databases = mending->selection->databases;
    struct applied_indexes awaited = {index, 1};
    AUTO_LETTERS struct letters remaining = {0};

    if (!await_daemons(databases, awaited, error) || !republish(mending->selection, index, letters, error) ||
        !await_indexes(databases, awaited, mending->timeout_ms, error) ||
        !mend_entities(databases, index, letters, true, error) ||
        (has_entities(letters) && !await_exports(databases, awaited, mending->timeout_ms, error)) ||
        !letters_remaining(mending->selection, index, letters, &remaining, error))
        return false;
    each (letter, letters)
        report_retry(mending, index, letter, remaining);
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

static bool discard_page(void *context, struct applied_index *index, struct letters letters, struct error *error)
{
    struct mending *mending = context;
    AUTO_FREE char *list = places_of(letters);

    if (!mend_entities(mending->selection->databases, index, letters, false, error))
        return false;
    each_name (store, index->stores) {
        struct pg *pg = databases_store(mending->selection->databases, store, error);
        AUTO_JSON json_t *done =
            pg ? rows_query(pg, error, embedded_text("sql/queries/discard_dead_letters.sql"), index->name, list) : NULL;

        if (!done)
            return error_wrap(error, "discarding in store %s", store);
    }
    mending->done += letters.count;
    if (mending->selection->as_json)
        each (letter, letters)
            print_outcome(index, letter, "discarded", letter->error);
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
