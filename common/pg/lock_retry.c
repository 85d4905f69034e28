#include "common/pg/lock_retry.h"

#include "common/clock.h"
#include "common/pg/event_triggers.h"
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
    int64_t give_up = clock_ms() + GIVE_UP_MS;

    pg_set_deadline(pg, PG_BATCH_SECONDS);
    for (int64_t tries = 1;; tries++) {
        bool succeeded = pg_begin(pg, error) && work(pg, context, error) && (!commit || pg_commit(pg, error));

        pg_rollback(pg);
        if (!succeeded)
            name_event_triggers(pg, error);
        if (succeeded || !pg_is_lock_conflict(error))
            return succeeded;
        if (clock_ms() > give_up)
            return error_remedy(error, "A transaction has held a lock for minutes: end it, and run this again");
        if (tries == TRIES_BEFORE_TELLING)
            fputs("waiting for open transactions to end\n", stderr);
        task_sleep(least(tries * PAUSE_STEP_MS, LONGEST_PAUSE_MS));
    }
}
