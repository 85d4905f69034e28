/* The relay leaves notes in its source about what holds it up. `status` may run on any machine and never contacts the
 * broker, so it learns these causes from the notes. */
#pragma once

#include "common/config/config.h"
#include "common/pg/pg.h"

/* The kinds of outdex.relay_notes. */
#define RELAY_NOTE_NONE NULL
#define RELAY_NOTE_RESUMED "resumed"
#define RELAY_NOTE_LOCK "lock"
#define RELAY_NOTE_BROKER "broker"
#define RELAY_NOTE_OTHER "other"

/* `table_id` is 0 for the relay as a whole. A note that cannot be written is dropped. */
void relay_note(struct pg *pg, int64_t epoch, int64_t table_id, const char *kind, const char *explanation);
/* Notes why a leadership has ended, over a connection of its own. It leaves out what `status` sees for itself. */
void relay_note_failure(const struct config *config, const struct endpoint *source, int64_t epoch,
                        const struct error *failure);
