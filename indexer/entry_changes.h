/* Replaces the entries of changed rows, with one statement for each batch.
 *
 * Only the store can evaluate an index's SQL, and only it has a row's old entries. So the store works out which entries
 * go and which come, and neither set travels to this process. Whatever else must learn of those changes, such as an
 * export, is part of the same statement. See sql/routines/store/entry_changes.sql. */
#pragma once

#include "common/pg/array.h"
#include "indexer/admit.h"

/* There must be at most one change for each row. Sets `applied` to how many of the changes were newer than what the
 * build had. */
bool entry_changes_apply(const struct build *build, struct pg *pg, const struct change *changes, size_t count,
                         int deadline_seconds, int64_t *applied, struct error *error) MUST_CHECK;
/* Only writes the statement that entry_changes_apply() would run. */
bool entry_changes_compose(const struct build *build, struct pg *pg, const struct change *changes, size_t count,
                           struct array_statement *composed, struct error *error) MUST_CHECK;
/* Works out the entries that would come, and writes nothing. */
bool entry_changes_evaluate(const struct build *build, struct pg *pg, const struct change *changes, size_t count,
                            struct error *error) MUST_CHECK;
