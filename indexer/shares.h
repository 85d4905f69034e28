/* Writes most of a large batch ahead of its progress, in shares that go over several connections side by side.
 *
 * Each share commits by itself. Whatever no share has committed stays in the batch, whose own transaction then writes
 * it together with the offsets and marks. So a share may fail for any reason, and nothing more is done about it.
 *
 * If the batch's own transaction never commits, its records come again, perhaps in other batches. Applying a row's
 * newest record twice changes nothing. But an older record would undo the newer for a moment, so a row that has several
 * records in the batch is in no share.
 *
 * Like a batch, a share checks and increments outdex.progress.serial for its lanes. So the share fails if another
 * process has taken over a lane, and that process fails if it loaded the lane before the share committed. */
#pragma once

#include "indexer/spares.h"
#include "indexer/target.h"

/* Sets each target's `written` and `counts_ahead`. `pg` is the indexer's own connection, which takes a share too.
 * Returns false if a share has timed out, so that the caller need not wait for the same slow record again. */
bool shares_write_ahead(struct targets targets, struct pg *pg, struct spares *spares);
