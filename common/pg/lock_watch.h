/* PostgreSQL's error for a lock timeout does not say what was in the way. So while a command waits, a thread looks at
 * the wait through a second connection, and tells the user. */
#pragma once

#include "common/pg/pg.h"

struct lock_watch;

/* Watches the sessions that have the same role, database and purpose as `pg`. It connects only after a moment. */
struct lock_watch *lock_watch_start(const struct pg *pg);
/* Accepts NULL. If `timeout` is given and a wait was seen just now, that error is made to name the blocker. */
void lock_watch_stop(struct lock_watch *watch, struct error *timeout);
