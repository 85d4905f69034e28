#include "common/pg/await.h"

#include "common/clock.h"
#include "common/explanation.h"
#include "common/progress.h"
#include "common/task.h"

enum {
    LONGEST_PAUSE_MS = 50,
    DAEMON_CHECK_MS = 1000,
    ABSENCE_MS = 5000, /* allows for a daemon that is starting, or taking over */
};

struct awaited_store {
    const char *name;
    struct names behind; /* the indexes that have not caught up in this store */
};

struct waiting {
    struct databases *databases;
    struct applied_indexes indexes;
    json_t *tokens; /* source -> token, as outdex.wait_states() takes them */
    LIST_OF(struct awaited_store) stores;
    struct {
        char *index, *error;
        int64_t resync_done, resync_total;
    } slowest; /* one of the indexes that are behind, to show to the user */
    int64_t daemons_checked_at, all_present_at;
    bool is_any_absent, is_quiet;
    struct progress_line progress;
};

static struct awaited_store *awaited_store(struct waiting *waiting, const char *name)
{
    each (store, waiting->stores)
        if (text_equal(store->name, name))
            return store;
    return list_add(waiting->stores, (struct awaited_store){.name = name});
}

static bool take_tokens(struct waiting *waiting, struct error *error)
{
    each (index, waiting->indexes) {
        each_name (store, index->stores)
            names_include(&awaited_store(waiting, store)->behind, index->name);
        each_name (source, index->sources) {
            if (json_object_get(waiting->tokens, source))
                continue;
            struct pg *pg = databases_source(waiting->databases, source, error);
            json_t *token = pg ? pg_json(pg, error, "select pg_catalog.to_json(outdex.token())") : NULL;
            if (!token)
                return false;
            json_object_set_new(waiting->tokens, source, token);
        }
    }
    return true;
}

static bool note_index_state(struct waiting *waiting, struct awaited_store *store, struct applied_index *index,
                             const json_t *state, struct error *error)
{
    const char *problem = member_text(state, "problem"), *awaited_tenant = member_text(state, "awaited_tenant");

    if (member_flag(state, "done")) {
        index->dead_letters = greatest(index->dead_letters, 0) + member_integer(state, "dead_letters");
        if (member_text(state, "left_out"))
            text_replace(&index->left_out, member_text(state, "left_out"));
        return true;
    }
    if (awaited_tenant) {
        error_record(error, ERROR_ANSWER_IS_NO,
                     "the new build of index %s leaves out %s, so the old build goes on serving", index->name,
                     awaited_tenant);
        return error_remedy(error, "`outdex status` says why. Fix or drop the tenant, and the swap will follow");
    }
    if (problem)
        return explanation_fail(problem, ERROR_ANSWER_IS_NO, error) ||
               error_wrap(error, "index %s is invalid", index->name);
    list_add(store->behind, index->name);
    text_replace(&waiting->slowest.index, index->name);
    text_replace(&waiting->slowest.error, member_text(state, "recent_error"));
    waiting->slowest.resync_done = member_integer(state, "resync_done");
    waiting->slowest.resync_total = member_integer(state, "resync_total");
    return true;
}

static bool poll_store(struct waiting *waiting, struct awaited_store *store, struct error *error)
{
    struct pg *pg = databases_store(waiting->databases, store->name, error);
    AUTO_JSON json_t *names = names_encode(store->behind);
    AUTO_FREE char *names_text = json_text(names);
    AUTO_FREE char *tokens_text = json_text(waiting->tokens);
    AUTO_JSON json_t *states =
        pg ? pg_json(pg, error, "select outdex.wait_states($1, $2)", names_text, tokens_text) : NULL;

    if (!states)
        return pg && pg_is_lock_conflict(error);
    names_finish(&store->behind);
    each_item (state, states)
        each (index, waiting->indexes)
            if (text_equal(index->name, member_text(state, "index")) &&
                !note_index_state(waiting, store, index, state, error))
                return false;
    return true;
}

/* Fails once a relay or a worker has been missing for a while. */
static bool check_daemons(struct waiting *waiting, struct error *error)
{
    const char *role = "relay for source", *absent = NULL;
    int64_t is_present = 0;

    waiting->daemons_checked_at = clock_ms();
    each_member (source, token, waiting->tokens) {
        struct pg *pg = databases_source(waiting->databases, source, error);

        if (!pg || !pg_number(pg, &is_present, error, "select outdex.has_daemon()::int"))
            return false;
        absent = is_present ? absent : source;
    }
    for (size_t i = 0; !absent && i < waiting->stores.count; i++) {
        struct pg *pg = databases_store(waiting->databases, waiting->stores.items[i].name, error);

        if (!pg || !pg_number(pg, &is_present, error, "select outdex.has_worker()::int"))
            return false;
        role = "worker for store";
        absent = is_present || pg_is_pooled(pg) ? NULL : waiting->stores.items[i].name;
    }
    waiting->is_any_absent = absent != NULL;
    if (!absent)
        waiting->all_present_at = clock_ms();
    if (clock_ms() - waiting->all_present_at < ABSENCE_MS)
        return true;
    error_record(error, ERROR_ANSWER_IS_NO, "no daemon is running a %s %s", role, absent);
    return error_remedy(error, "Start `outdex run`");
}

static bool time_out(const struct waiting *waiting, struct error *error)
{
    const char *index = waiting->slowest.index;
    AUTO_FREE char *cause = explanation_sentences(waiting->slowest.error);

    error_record(error, ERROR_ANSWER_IS_NO, "timed out waiting for %s%s%s", index ? index : "the store",
                 cause ? ": " : "", cause ? cause : "");
    return error_remedy(error, "See that `outdex run` is running, and what `outdex status` says");
}

static bool poll_until_done(struct waiting *waiting, int64_t timeout_ms, struct error *error)
{
    int64_t began = clock_ms();

    for (;;) {
        int64_t polled_at = clock_ms();
        size_t left = 0;

        each (store, waiting->stores) {
            if (store->behind.count && !poll_store(waiting, store, error))
                return false;
            left += store->behind.count;
        }
        if (!left)
            return true;
        if (timeout_ms >= 0 && clock_ms() - began >= timeout_ms)
            return time_out(waiting, error);
        if (clock_ms() - waiting->daemons_checked_at >= DAEMON_CHECK_MS && !check_daemons(waiting, error))
            return false;
        if (waiting->slowest.index && !waiting->is_quiet)
            progress_show(&waiting->progress, waiting->slowest.index, waiting->slowest.resync_done,
                          waiting->slowest.resync_total);
        /* Polling many indexes loads the store, so the pause grows with the time that the poll took. */
        task_sleep(greatest(least(2 + (clock_ms() - began) / 10, LONGEST_PAUSE_MS),
                            least(4 * (clock_ms() - polled_at), DAEMON_CHECK_MS)));
    }
}

static struct waiting waiting_of(struct databases *databases, struct applied_indexes indexes)
{
    return (struct waiting){databases, indexes, json_object(), .daemons_checked_at = clock_ms(),
                            .all_present_at = clock_ms()};
}

static void waiting_finish(struct waiting *waiting)
{
    progress_finish(&waiting->progress);
    each (store, waiting->stores)
        names_finish(&store->behind);
    free(waiting->stores.items);
    free(waiting->slowest.index);
    free(waiting->slowest.error);
    json_decref(waiting->tokens);
}

bool await_indexes(struct databases *databases, struct applied_indexes indexes, int64_t timeout_ms, struct error *error)
{
    struct waiting waiting = waiting_of(databases, indexes);
    bool succeeded = take_tokens(&waiting, error) && poll_until_done(&waiting, timeout_ms, error);

    waiting_finish(&waiting);
    return succeeded;
}

bool await_indexes_quietly(struct databases *databases, struct applied_indexes indexes, int64_t timeout_ms,
                           struct error *error)
{
    struct waiting waiting = waiting_of(databases, indexes);

    waiting.is_quiet = true;
    bool succeeded = take_tokens(&waiting, error) && poll_until_done(&waiting, timeout_ms, error);
    waiting_finish(&waiting);
    return succeeded;
}

bool await_daemons(struct databases *databases, struct applied_indexes indexes, struct error *error)
{
    struct waiting waiting = waiting_of(databases, indexes);
    bool succeeded = take_tokens(&waiting, error) && check_daemons(&waiting, error);

    while (succeeded && waiting.is_any_absent && task_sleep(LONGEST_PAUSE_MS))
        succeeded = check_daemons(&waiting, error);
    waiting_finish(&waiting);
    return succeeded;
}

bool require_all_tenants(struct applied_indexes indexes, struct error *error)
{
    each (index, indexes)
        if (index->left_out) {
            error_record(error, ERROR_ANSWER_IS_NO, "index %s leaves out %s, so it may lack that tenant's writes",
                         index->name, index->left_out);
            return error_remedy(error, "`outdex status` says why. Once that is fixed, the tenant is indexed again");
        }
    return true;
}

void warn_of_dead_letters(struct applied_indexes indexes)
{
    each (index, indexes)
        if (index->dead_letters > 0)
            fprintf(stderr, "warning: index %s has dead letters (%" PRId64 "); see `outdex dlq list`\n", index->name,
                    index->dead_letters);
}
