#include "cli/command.h"
#include "common/clock.h"
#include "common/json.h"
#include "common/pg/await.h"
#include "common/pg/lock_retry.h"

struct request {
    const char *index;
    bool from_topic;
};

static bool start_rebuild(struct pg *pg, void *context, struct error *error)
{
    const struct request *request = context;

    return pg_run(pg, error, "select outdex.start_rebuild($1, $2)", request->index, PG_BOOLEAN(request->from_topic));
}

static bool choose_origin(const char *from, const json_t *index, bool *from_topic, struct error *error)
{
    bool has_topic = member_text(json_object_get(index, "definition"), "topic") != NULL;

    *from_topic = from ? text_equal(from, "topic") : has_topic;
    if (from && !*from_topic && !text_equal(from, "source"))
        return error_set(error, ERROR_USAGE, "--from takes topic or source, not \"%s\"", from);
    if (*from_topic && !has_topic) {
        error_record(error, ERROR_USAGE, "with no broker there is no topic to replay");
        return error_remedy(error, "Use --from source");
    }
    return true;
}

/* The daemons do the work, so a rebuild goes on if this command is killed, and a second call joins it. */
static bool run_rebuild(const struct invocation *invocation, struct error *error)
{
    if (json_array_size(invocation->arguments) != 1)
        return error_set(error, ERROR_USAGE, "rebuild takes one index's name");

    AUTO_FLEET struct fleet fleet = fleet_of(invocation->config, "rebuild");
    AUTO_JSON json_t *indexes = fleet_indexes(&fleet, invocation->arguments, error);
    AUTO_JSON json_t *dead_letters = json_object();
    struct request request = {.index = json_object_iter_key(json_object_iter(indexes))};
    const json_t *index = json_object_iter_value(json_object_iter(indexes));
    int64_t began = clock_ms();

    if (!indexes || !choose_origin(member_text(invocation->flags, "from"), index, &request.from_topic, error) ||
        !await_daemons(&fleet, indexes, error))
        return false;
    each_item (store, json_object_get(index, "stores")) {
        struct pg *pg = fleet_store(&fleet, json_string_value(store), error);

        if (!pg || !patiently(pg, true, start_rebuild, &request, error))
            return false;
    }
    if (!await_indexes(&fleet, indexes, -1, dead_letters, error))
        return false;
    warn_of_dead_letters(dead_letters);

    const char *origin = request.from_topic ? "topic" : "source";
    double seconds = (double)(clock_ms() - began) / 1000;
    AUTO_JSON json_t *report = json_pack("{ss ss sf}", "index", request.index, "from", origin, "seconds", seconds);
    AUTO_FREE char *text = member_flag(invocation->flags, "json")
                               ? json_text(report)
                               : text_format("rebuilt %s from its %s in %.1f s", request.index, origin, seconds);
    puts(text);
    return true;
}

const struct command rebuild_command = {
    .name = "rebuild",
    .arguments = "INDEX",
    .summary = "Build a fresh copy of an index while the old one serves, and swap it in",
    .flags =
        (const struct flag[]){
            {"from", "topic|source", "replay the topic (the default with Kafka), or read the tables"}, JSON_FLAG, {0}},
    .run = run_rebuild,
};
