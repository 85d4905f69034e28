#include "common/progress.h"

#include "common/clock.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

enum {
    REFRESH_MS = 250
};

static const char wipe_line[] = "\r\033[K";

void progress_show(struct progress_line *progress, const char *activity, int64_t done, int64_t total)
{
    int64_t now = clock_ms();

    if (!progress->began_at || done < progress->began_with) {
        progress->began_at = now;
        progress->began_with = done;
    }
    if (now - greatest(progress->shown_at, progress->began_at) < REFRESH_MS || !isatty(STDERR_FILENO))
        return;
    progress->shown_at = now;
    fprintf(stderr, "%s%s", wipe_line, activity);
    if (done)
        fprintf(stderr, ": %" PRId64, done);
    if (done < total && done > progress->began_with)
        fprintf(stderr, " of about %" PRId64 " (%" PRId64 "%%), %.0f s left", total, 100 * done / total,
                (double)(now - progress->began_at) / 1000 * (double)(total - done) /
                    (double)(done - progress->began_with));
}

void progress_finish(struct progress_line *progress)
{
    if (progress->shown_at)
        fputs(wipe_line, stderr);
    *progress = (struct progress_line){0};
}
