/* What a command is. Each has a file of its own, and a line in the table in main.c. */
#pragma once

#include "common/config/config.h"

struct flag {
    const char *name;  /* without the dashes */
    const char *value; /* what the help calls its value; NULL if it takes none */
    const char *help;
};

struct invocation {
    const struct config *config;
    json_t *flags;     /* name -> its text, or true */
    json_t *arguments; /* a list of texts */
};

struct command {
    const char *name;
    const char *arguments; /* as the help shows them; NULL if it takes none */
    const char *summary;
    const struct flag *flags; /* ends with a NULL name; --config and --help go without saying */
    /* On failure main prints the error, unless its message is empty, and exits with its kind. */
    bool (*run)(const struct invocation *invocation, struct error *error);
};

#define JSON_FLAG                      \
    {                                  \
        "json", NULL, "report in JSON" \
    }

extern const struct command apply_command, run_command, wait_command, rebuild_command, uninstall_command;
extern const struct command status_command;
extern const struct command get_command, dlq_command, verify_command, advise_command;
