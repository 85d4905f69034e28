#include "common/pg/lock_watch.h"

#include "common/clock.h"
#include "common/pg/blockers.h"
#include "common/pg/connect.h"
#include "common/pg/state.h"
#include "common/task.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    FIRST_LOOK_MS = 150,
    LOOK_MS = 60, /* well below our lock timeout */
    TELL_AFTER_MS = 1000,
    RECENT_MS = 4000, /* longer than the pause between two attempts */
};

/* pg_locks is read only while there is a wait, since reading it briefly stops all locking in the server. */
static const char awaited_locks[] =
    "select '', '', concat_ws(' ', locktype, database, relation, page, tuple, virtualxid, transactionid, classid, "
    "objid, "
    "objsubid), mode, a.pid from (select pid from pg_stat_activity where wait_event_type = 'Lock' "
    "and (datname, usename, application_name) = (current_database(), session_user, $1) offset 0) a, "
    "lateral (select * from pg_locks where pid = a.pid and not granted offset 0) l";

struct lock_watch {
    const struct pg *watched; /* the thread reads only its URL and its purpose */
    struct task *task;
    int stop; /* an eventfd */
    char *blocker, *remedy;
    int64_t first_seen_at, seen_at;
    bool has_told;
};

static void note_blocker(struct lock_watch *watch, const struct blocker *blocker)
{
    AUTO_FREE char *text = blocker_text(blocker), *remedy = blocker_remedy(blocker);

    watch->seen_at = clock_ms();
    if (!text_equal(remedy, watch->remedy)) {
        watch->first_seen_at = watch->seen_at;
        watch->has_told = false;
    }
    text_replace(&watch->blocker, text);
    text_replace(&watch->remedy, remedy);
    if (!watch->has_told && watch->seen_at - watch->first_seen_at >= TELL_AFTER_MS) {
        fprintf(stderr, "waiting for %s\n", text);
        watch->has_told = true;
    }
}

static bool goes_on_after(const struct lock_watch *watch, int64_t pause_ms)
{
    return !task_await(watch->stop, POLLIN, clock_ms() + pause_ms) && !stop_requested();
}

/* A failure here only leaves the wait unexplained. */
static void run(void *argument)
{
    struct lock_watch *watch = argument;
    struct error ignored;
    AUTO_FREE char *application = text_format("outdex %s", watch->watched->purpose);
    AUTO_PG struct pg *pg =
        goes_on_after(watch, FIRST_LOOK_MS) ? pg_open(watch->watched->url, "lock watch", &ignored) : NULL;

    for (bool goes_on = pg != NULL; goes_on;) {
        AUTO_JSON json_t *found = blockers_read(pg, awaited_locks, application, &ignored);
        struct blockers blockers = blockers_decode(found);

        each (blocker, blockers)
            note_blocker(watch, blocker);
        free(blockers.items);
        goes_on = !pg_is_lost(pg) && goes_on_after(watch, LOOK_MS);
    }
}

struct lock_watch *lock_watch_start(const struct pg *pg)
{
    struct lock_watch *watch = allocate(1, sizeof *watch);

    *watch = (struct lock_watch){pg, .stop = eventfd(0, EFD_CLOEXEC)};
    watch->task = task_start("the lock watch", run, watch);
    return watch;
}

void lock_watch_stop(struct lock_watch *watch, struct error *timeout)
{
    if (!watch)
        return;
    eventfd_write(watch->stop, 1);
    task_join(watch->task);
    if (timeout && watch->blocker && clock_ms() - watch->seen_at < RECENT_MS) {
        error_record(timeout, timeout->kind, "gave up waiting for %s", watch->blocker);
        error_record_remedy(timeout, "%s. Then run this command again", watch->remedy);
    }
    close(watch->stop);
    free(watch->blocker);
    free(watch->remedy);
    free(watch);
}
