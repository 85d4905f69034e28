/* The daemon: it starts the threads of every part, wires them together, and stops them at a signal. */
#pragma once

#include "common/config/config.h"

struct daemon_options {
    bool runs_relays, runs_workers;
    const char *listen;        /* "host:port", or NULL to serve no pages */
    char *const *command_line; /* with which it starts again if a thread hangs */
};

/* Returns at SIGTERM or SIGINT. It fails only if it cannot start. */
bool daemon_run(const struct config *config, struct daemon_options options, struct error *error) MUST_CHECK;
