/* Watches the configuration file for changes that need a restart: a new source or store, a removed source, or a new or
 * changed export. The daemon's threads and connections are set up from the file at start-up, so it handles these by
 * executing itself again. */
#pragma once

#include "common/config/reload.h"

/* The caller sets `config`, and zeroes the rest. */
struct config_watch {
    const struct config *config;
    struct stat seen;     /* the file when it was last read */
    struct config *fresh; /* its contents then, if they need a restart; otherwise NULL */
};

/* Call this about once a second. A new source or store counts only once it has been applied. */
bool config_watch_needs_restart(struct config_watch *watch);
void config_watch_finish(struct config_watch *watch);
