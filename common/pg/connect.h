/* Opening a connection. Its settings are pinned, so that a value has the same text in every session. Behind a
 * transaction pooler they are set again in each transaction, and nothing is kept in the session. */
#pragma once

#include "common/pg/pg.h"

/* `purpose` shows in pg_stat_activity. Returns NULL on failure. */
struct pg *pg_open(const char *url, const char *purpose, struct error *error) MUST_CHECK;
/* The same for logical replication. Such a connection takes only pg_script(), and the calls of replication.h. */
struct pg *pg_open_replication(const char *url, const char *purpose, struct error *error) MUST_CHECK;

/* Changes a setting for the life of the connection. Do not call it inside a transaction. */
bool pg_pin(struct pg *pg, const char *name, const char *value, struct error *error) MUST_CHECK;
/* For a connection that repeats its statements. Each is planned once, and never as a sequential scan, since the table
 * may have been empty when it was planned. */
bool pg_reuse_plans(struct pg *pg, struct error *error) MUST_CHECK;
/* In each later transaction, a broken constraint fails the statement that broke it, and not the commit. */
void pg_defer_no_constraints(struct pg *pg);
