/* The interface of a command. Each command has its own file or folder, and a line in the table in main.c. */
#pragma once

#include "common/config/config.h"
#include "common/list.h"

struct flag {
    const char *name;  /* without the dashes */
    const char *value; /* what the help calls its value; NULL if it takes none */
    const char *help;
};

struct invocation {
    const struct config *config;
    json_t *flags; /* name -> its text, or true */
    struct names arguments;
    char *const *command_line; /* as main() got it */
};

struct command {
    const char *name;
    const char *arguments; /* as the help shows them; NULL if it takes none */
    const char *summary;
    const struct flag *flags; /* ends with a NULL name; main.c adds --config and --help */
    /* On failure, main() prints the error unless its message is empty, and exits with the error's kind as the
     * status. */
    bool (*run)(const struct invocation *invocation, struct error *error);
};

#define JSON_FLAG                      \
    {                                  \
        "json", NULL, "report in JSON" \
    }

/* Returns NULL if there are not that many arguments. */
static inline const char *argument_text(const struct invocation *invocation, size_t place)
{
    return place < invocation->arguments.count ? invocation->arguments.items[place] : NULL;
}

/* The text that was given for a flag, or NULL. */
static inline const char *flag_text(const struct invocation *invocation, const char *name)
{
    return member_text(invocation->flags, name);
}

static inline bool flag_is_set(const struct invocation *invocation, const char *name)
{
    return member_flag(invocation->flags, name);
}

static inline bool flag_timeout(const struct invocation *invocation, const char *fallback, int64_t *milliseconds,
                                struct error *error)
{
    const char *given = flag_text(invocation, "timeout");

    return duration_parse(given ? given : fallback, milliseconds, error) || error_wrap(error, "--timeout");
}

extern const struct command apply_command, run_command, wait_command, rebuild_command, uninstall_command;
extern const struct command status_command;
extern const struct command get_command, dlq_command, duplicates_command, verify_command, advise_command;
