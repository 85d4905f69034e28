#include "cli/command.h"
#include "common/json.h"
#include "common/pg/await.h"

static bool run_wait(const struct invocation *invocation, struct error *error)
{
    const char *timeout = member_text(invocation->flags, "timeout");
    int64_t timeout_ms = 0;

    if (!duration_parse(timeout ? timeout : "30s", &timeout_ms, error))
        return error_wrap(error, "--timeout");

    AUTO_FLEET struct fleet fleet = fleet_of(invocation->config, "wait");
    AUTO_JSON json_t *indexes = fleet_indexes(&fleet, invocation->arguments, error);
    AUTO_JSON json_t *dead_letters = json_object();
    if (!indexes)
        return false;

    bool is_caught_up = await_indexes(&fleet, indexes, timeout_ms, dead_letters, error);
    warn_of_dead_letters(dead_letters);
    if (member_flag(invocation->flags, "json")) {
        AUTO_JSON json_t *report = json_pack("{sb sO}", "caught_up", is_caught_up, "dead_letters", dead_letters);
        AUTO_FREE char *text = json_text(report);

        puts(text);
    }
    return is_caught_up;
}

const struct command wait_command = {
    .name = "wait",
    .arguments = "[INDEX...]",
    .summary = "Return once the indexes are built and hold all that was committed before",
    .flags = (const struct flag[]){{"timeout", "DURATION", "give up after this long (default: 30s)"}, JSON_FLAG, {0}},
    .run = run_wait,
};
