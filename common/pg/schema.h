/* The `outdex` schema of a source or a store: installing it, migrating it, and making sure that a database is the
 * one that the file says. One database may play both roles. */
#pragma once

#include "common/config/config.h"
#include "common/pg/connect.h"
#include "common/pg/role.h"

#define SCHEMA_VERSION 4

/* An item for a FROM clause that fails if `apply` has upgraded the schema since the connection was opened. A daemon has
 * it in the statements that it cannot work without: holding a lease, polling a store, and committing a batch. */
#define SCHEMA_VERSION_CHECK SCHEMA_CHECK_OF(SCHEMA_VERSION)
#define SCHEMA_CHECK_OF(version) "outdex.check_schema_version(" SCHEMA_QUOTE(version) ")"
#define SCHEMA_QUOTE(version) #version

/* Connects. A failure names the endpoint. */
struct pg *schema_connect(enum role role, const struct endpoint *endpoint, const char *purpose, struct error *error)
    MUST_CHECK;

/* Connects to a database that `apply` has set up under this name, at this version. The session gets the search path
 * that `apply` recorded, after pg_catalog, since the file's SQL needs it. */
struct pg *schema_open(enum role role, const struct endpoint *endpoint, const char *purpose, struct error *error)
    MUST_CHECK;

/* The role's row of outdex.installation, or JSON's null if it has none. Fails if the row has another name, or a
 * version newer than ours. */
json_t *schema_inspect(struct pg *pg, enum role role, const struct endpoint *endpoint, struct error *error) MUST_CHECK;

/* Inside the caller's transaction, takes the lock that lets one `apply` work at a time. The next three call it. */
bool schema_lock(struct pg *pg, struct error *error) MUST_CHECK;

/* Inside the caller's transaction, brings tables and routines up to date. Appends the SQL that it ran to `transcript`,
 * unless that is NULL. */
bool schema_install(struct pg *pg, enum role role, const struct endpoint *endpoint, struct buffer *transcript,
                    struct error *error) MUST_CHECK;

/* Inside the caller's transaction and before schema_install(), clears the schema if it is damaged. Replaces `cause`
 * with what was wrong, or with NULL. */
bool schema_clear_damage(struct pg *pg, enum role role, char **cause, struct error *error) MUST_CHECK;

/* Inside the caller's transaction, drops the role's part, and the schema with its last role. Index tables stay. */
bool schema_remove(struct pg *pg, enum role role, struct error *error) MUST_CHECK;
