/* The values that C and SQL must agree on. An SQL file writes @NAME@, and the build puts the value in its place. */
#pragma once

/* Raised by outdex.refuse() for a mistake in the file. The error's column field holds the line. */
#define SQLSTATE_REFUSED "OD001"
/* Raised and caught by a routine in order to roll back what it has only tried out. */
#define SQLSTATE_UNDO "OD002"
/* Raised when a lease, or a lane's progress, has passed to another process. */
#define SQLSTATE_FENCED "OD003"
/* Raised when the schema outdex is damaged. The daemon waits, and `apply` repairs it. */
#define SQLSTATE_DAMAGED "OD004"
/* Raised by a query of the relay whose names no longer stand for the tables and columns that it was written for. */
#define SQLSTATE_RENAMED "OD005"

/* Who met an error in outdex.build_errors. */
#define STAGE_WORKER "worker"
#define STAGE_MAINTENANCE "maintenance"

/* The settings that affect a value's text. Every connection sets them, and so does a trigger whose key depends on
 * them. */
#define TEXT_SETTINGS \
    "timezone=UTC;datestyle=ISO, MDY;intervalstyle=postgres;extra_float_digits=3;bytea_output=hex;lc_monetary=C"

/* A regular expression for what comes before the name of a table, a sequence or a type where a migration creates it. */
#define CREATES_OBJECT "(create (unlogged table|table|sequence|type) outdex[.]|rename to )"

/* Objects with a lower oid come with PostgreSQL. */
#define FIRST_USER_OID 16384
/* Among the types of a mark, the description of a function or a text search object begins with this. */
#define DEFINITION_PREFIX "md5:"

/* A refill for changes that cannot be traced begins once there has been none for the first time, or at the latest after
 * the second. So a burst of such changes causes one refill. */
#define BURST_PAUSE_MS 500
#define LONGEST_BURST_MS 5000

/* The most that one of our transactions waits for locks on tables, all waits together. */
#define LOCK_BUDGET_MS 250

/* The names of the leases; see sql/routines/shared/leases.sql. The id of an export or a build follows the last two. */
#define RELAY_LEASE "relay"
#define WORKERS_LEASE "workers"
#define EXPORT_LEASE "export "
#define AUDIT_LEASE "audit "
/* A relay's or an exporter's lease is free once it has not been renewed for this long. */
#define LEASE_SECONDS 8
/* The same for an audit, which renews its lease only between its waits for the index. */
#define AUDIT_LEASE_SECONDS 30

/* Each change in the outbox has a capture id, in the column `hook`. A table's own changes have a multiple of this
 * number, and those of its watched tables have the numbers that follow. The sequence outdex.hook_block steps by it.
 * The negative of a table's id marks a note about it: the key is the id of a part that was truncated, or 0 to ask for a
 * mark. */
#define CAPTURE_IDS_PER_TABLE 100
/* The capture id of the row that outdex.token() writes. It asks the relay for a mark at once. */
#define TOKEN_CAPTURE_ID 0

/* See sql/routines/source/capture/overflow.sql. It is a prime, since the numbers of changes rise in even steps. */
#define ROOM_STEP 61

/* SQL for all kinds that outdex.noting_triggers() may give. */
#define NOTING_TRIGGER_KINDS "array['capture', 'inserted', 'replicated']"

/* A row of the outbox whose `seq` is at least FIRST_RUN_SEQ is a run: see sql/routines/source/capture/outbox.sql. A run
 * has fewer than RUN_SLOTS keys, and the runs of one transaction have different numbers below RUN_NUMBERS. */
#define FIRST_RUN_SEQ 4611686018427387904
#define RUN_SLOTS 1024
#define RUN_NUMBERS 1125899906842624
/* SQL for how many changes a row of the outbox has. */
#define CHANGES_IN_ROW "case when seq < @FIRST_RUN_SEQ@ then 1 else seq % @RUN_SLOTS@ end"

/* The SQLSTATE of a row that is too large for a message, and the start of its error's text. The limit follows that. */
#define SQLSTATE_TOO_LARGE "54000"
#define RECORD_TOO_LARGE "the record is too large: the limit is"

/* The SQLSTATE of an entity that an export's service refuses. PostgreSQL uses it for a foreign table's bad value. */
#define SQLSTATE_NOT_EXPORTED "HV024"
/* About the most bytes of entries or entities that an exporter has in memory. */
#define EXPORT_PAGE_BYTES 4194304

/* The flags of one change in a batch that is applied to an index table. */

/* The row exists, so the record is no delete. */
#define CHANGE_EXISTS 1
/* A newer record of the row may have been applied already, so its entries and its tombstone must be looked for. */
#define CHANGE_IS_LATE 2
/* No mark covers the record yet. If it gives no entry, only a tombstone will remember its version. */
#define CHANGE_IS_UNMARKED 4
/* The row is known to have no entries yet. This goes only with CHANGE_EXISTS, and never with CHANGE_IS_LATE. */
#define CHANGE_IS_NEW 8
#define CHANGE_ALL_FLAGS 15
