#include "common/pg/await.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/progress.h"
#include "common/task.h"

enum {
    LONGEST_PAUSE_MS = 50,
    ROLL_CALL_MS = 1000,
    ABSENCE_MS = 5000, /* time for a daemon that is starting, or taking over */
};

struct waiting {
    struct fleet *fleet;
    json_t *tokens;  /* source -> token */
    json_t *pending; /* store -> the indexes that it has yet to catch up on */
    json_t *dead_letters;
    json_t *laggard; /* the standing of one of those */
    int64_t roll_called_at, all_present_at;
    bool is_any_absent;
    struct progress progress;
};

static bool take_tokens(struct waiting *waiting, const json_t *indexes, struct error *error)
{
    each_member (name, index, indexes) {
        each_item (store, json_object_get(index, "stores")) {
            if (!json_object_get(waiting->pending, json_string_value(store)))
                json_object_set_new(waiting->pending, json_string_value(store), json_array());
            json_array_append_new(json_object_get(waiting->pending, json_string_value(store)), json_string(name));
        }
        each_item (source, json_object_get(index, "sources")) {
            if (json_object_get(waiting->tokens, json_string_value(source)))
                continue;
            struct pg *pg = fleet_source(waiting->fleet, json_string_value(source), error);
            json_t *token = pg ? pg_json(pg, error, "select pg_catalog.to_json(outdex.token())") : NULL;
            if (!token)
                return false;
            json_object_set_new(waiting->tokens, json_string_value(source), token);
        }
    }
    return true;
}

static bool look_at_store(struct waiting *waiting, const char *store, json_t *names, struct error *error)
{
    struct pg *pg = fleet_store(waiting->fleet, store, error);
    AUTO_FREE char *names_text = json_text(names);
    AUTO_FREE char *tokens_text = json_text(waiting->tokens);
    AUTO_JSON json_t *standings =
        pg ? pg_json(pg, error, "select outdex.standing($1, $2)", names_text, tokens_text) : NULL;

    if (!standings)
        return pg && pg_gave_way(error);
    json_array_clear(names);
    each_item (standing, standings) {
        const char *index = member_text(standing, "index");

        if (member_flag(standing, "done")) {
            json_object_set_new(
                waiting->dead_letters, index,
                json_integer(member_integer(waiting->dead_letters, index) + member_integer(standing, "dead_letters")));
            continue;
        }
        if (member_text(standing, "problem"))
            return error_set(error, ERROR_ANSWER_IS_NO, "index %s is invalid: %s", index,
                             member_text(standing, "problem"));
        json_array_append_new(names, json_string(index));
        json_decref(waiting->laggard);
        waiting->laggard = json_incref(standing);
    }
    return true;
}

static bool is_present(struct pg *pg, const char *question, bool *present, struct error *error)
{
    AUTO_JSON json_t *answer = pg ? pg_json(pg, error, question) : NULL;

    *present = json_is_true(answer);
    return answer != NULL;
}

/* Fails once a relay or a worker has been missing for a while. */
static bool call_roll(struct waiting *waiting, struct error *error)
{
    /* Behind a pooler only the lease shows a relay. */
    static const char relay_question[] =
        "select pg_catalog.to_json(pid is null and renewed_at > now() - interval '8 s' or exists (select from "
        "pg_stat_activity "
        "where datname = current_database() and application_name = 'outdex keeper')) from outdex.lease";
    static const char worker_question[] =
        "select pg_catalog.to_json(exists (select from pg_stat_activity where datname = current_database() "
        "and application_name in ('outdex worker', 'outdex steward')))";
    const char *role = "relay for source", *absent = NULL;
    bool present = false;

    waiting->roll_called_at = clock_ms();
    each_member (source, token, waiting->tokens) {
        if (!is_present(fleet_source(waiting->fleet, source, error), relay_question, &present, error))
            return false;
        absent = present ? absent : source;
    }
    each_member (store, names, absent ? NULL : waiting->pending) {
        struct pg *pg = fleet_store(waiting->fleet, store, error);

        role = "worker for store";
        if (!is_present(pg, worker_question, &present, error))
            return false;
        absent = present || pg_is_pooled(pg) ? absent : store;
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
    const char *trouble = member_text(waiting->laggard, "trouble");

    error_record(error, ERROR_ANSWER_IS_NO, "timed out waiting for %s%s%s",
                 waiting->laggard ? member_text(waiting->laggard, "index") : "the store", trouble ? ": " : "",
                 trouble ? trouble : "");
    return error_remedy(error, "See that `outdex run` is running, and what `outdex status` says");
}

static bool keep_looking(struct waiting *waiting, int64_t timeout_ms, struct error *error)
{
    int64_t began = clock_ms();

    for (;;) {
        int64_t looked_at = clock_ms();
        size_t left = 0;

        each_member (store, names, waiting->pending) {
            if (json_array_size(names) && !look_at_store(waiting, store, names, error))
                return false;
            left += json_array_size(names);
        }
        if (!left)
            return true;
        if (timeout_ms >= 0 && clock_ms() - began >= timeout_ms)
            return time_out(waiting, error);
        if (clock_ms() - waiting->roll_called_at >= ROLL_CALL_MS && !call_roll(waiting, error))
            return false;
        if (waiting->laggard)
            progress_show(&waiting->progress, member_text(waiting->laggard, "index"),
                          member_integer(waiting->laggard, "resync_done"),
                          member_integer(waiting->laggard, "resync_total"));
        /* Looking at many indexes is work, which must not be taken from the daemons. */
        task_sleep(greatest(least(2 + (clock_ms() - began) / 10, LONGEST_PAUSE_MS),
                            least(4 * (clock_ms() - looked_at), ROLL_CALL_MS)));
    }
}

static struct waiting waiting_of(struct fleet *fleet, json_t *dead_letters)
{
    return (struct waiting){.fleet = fleet,
                            .tokens = json_object(),
                            .pending = json_object(),
                            .dead_letters = dead_letters ? json_incref(dead_letters) : json_object(),
                            .roll_called_at = clock_ms(),
                            .all_present_at = clock_ms()};
}

static void waiting_finish(struct waiting *waiting)
{
    progress_finish(&waiting->progress);
    json_decref(waiting->tokens);
    json_decref(waiting->pending);
    json_decref(waiting->dead_letters);
    json_decref(waiting->laggard);
}

bool await_indexes(struct fleet *fleet, const json_t *indexes, int64_t timeout_ms, json_t *dead_letters,
                   struct error *error)
{
    struct waiting waiting = waiting_of(fleet, dead_letters);
    bool succeeded = take_tokens(&waiting, indexes, error) && keep_looking(&waiting, timeout_ms, error);

    waiting_finish(&waiting);
    return succeeded;
}

bool await_daemons(struct fleet *fleet, const json_t *indexes, struct error *error)
{
    struct waiting waiting = waiting_of(fleet, NULL);
    bool succeeded = take_tokens(&waiting, indexes, error) && call_roll(&waiting, error);

    while (succeeded && waiting.is_any_absent && task_sleep(LONGEST_PAUSE_MS))
        succeeded = call_roll(&waiting, error);
    waiting_finish(&waiting);
    return succeeded;
}

void warn_of_dead_letters(const json_t *dead_letters)
{
    each_member (index, count, dead_letters)
        if (json_integer_value(count))
            fprintf(stderr, "warning: index %s has dead letters (%" PRId64 "); see `outdex dlq list`\n", index,
                    (int64_t)json_integer_value(count));
}
