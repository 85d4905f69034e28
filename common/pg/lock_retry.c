#include "common/pg/lock_retry.h"

#include "common/clock.h"
#include "common/pg/event_triggers.h"
#include "common/pg/lock_watch.h"
#include "common/task.h"

enum {
    GIVE_UP_MS = 300000,
    TRIES_BEFORE_TELLING = 4,
    PAUSE_STEP_MS = 100,
    LONGEST_PAUSE_MS = 1000,
};

bool transact_retrying_locks(struct pg *pg, bool commit,
                             bool (*work)(struct pg *pg, void *context, struct error *error), void *context,
                             struct error *error)
{
    int64_t give_up = stop_is_timed() ? INT64_MAX : clock_ms() + GIVE_UP_MS;
    struct lock_watch *watch = NULL;
    bool succeeded = false;

    pg_set_deadline(pg, PG_BATCH_SECONDS);
    for (int64_t tries = 1;; tries++) {
        succeeded = pg_begin(pg, error) && work(pg, context, error) && (!commit || pg_commit(pg, error));
        pg_rollback(pg);
        if (succeeded || !pg_is_lock_conflict(error) || clock_ms() > give_up)
            break;
        watch = watch ? watch : lock_watch_start(pg);
        if (tries == TRIES_BEFORE_TELLING)
            fputs("waiting for open transactions to end\n", stderr);
        if (!task_sleep(least(tries * PAUSE_STEP_MS, LONGEST_PAUSE_MS)))
            break;
    }
    bool has_given_up = !succeeded && (pg_is_lock_conflict(error) || stop_requested());

    if (!succeeded && pg_is_lock_conflict(error))
        error_record_remedy(error, "Another transaction holds a lock: end it, and run this again");
    else if (!succeeded)
        name_event_triggers(pg, error);
    lock_watch_stop(watch, has_given_up ? error : NULL);
    return succeeded;
}
