#include "daemon/watchdog.h"

#include "common/error.h"
#include "common/log.h"
#include "common/task.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum {
    /* After the whole process has been paused, every task seems silent until it has run again. */
    MOST_STRIKES = 15
};

void start_afresh(char *const *command_line)
{
    alarm(0);
    execvp(command_line[0], command_line);
    log_event(LOG_LEVEL_ERROR, "outdex", "cannot start again: %s", strerror(errno));
    _exit(ERROR_SERVER);
}

void watchdog_tick(struct watchdog *watchdog)
{
    AUTO_FREE char *hung = task_find_hung();

    watchdog->strikes = hung ? watchdog->strikes + 1 : 0;
    if (watchdog->strikes < MOST_STRIKES)
        return;
    log_event(LOG_LEVEL_ERROR, hung, "its thread has hung, so the daemon is starting again");
    start_afresh(watchdog->command_line);
}
