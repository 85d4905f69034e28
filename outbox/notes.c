#include "outbox/notes.h"

#include "common/explanation.h"
#include "common/pg/schema.h"
#include "common/task.h"

void relay_note(struct pg *pg, int64_t epoch, int64_t table_id, const char *kind, const char *explanation)
{
    struct error ignored;

    if (!pg_run(pg, &ignored, "select outdex.note_relay($1, $2, $3, $4)", PG_INTEGER(epoch), PG_INTEGER(table_id), kind,
                explanation))
        pg_rollback(pg);
}

static const char *kind_of(const struct config *config, const struct error *failure)
{
    if (failure->is_from_sink)
        return config->kafka ? RELAY_NOTE_BROKER : RELAY_NOTE_NONE;
    if (pg_is_lock_conflict(failure))
        return RELAY_NOTE_LOCK;
    return failure->transient || pg_is_outage(failure) ? RELAY_NOTE_NONE : RELAY_NOTE_OTHER;
}

void relay_note_failure(const struct config *config, const struct endpoint *source, int64_t epoch,
                        const struct error *failure)
{
    struct error ignored;
    const char *kind = kind_of(config, failure);
    AUTO_FREE char *explanation = explanation_of(failure);
    AUTO_PG struct pg *pg = kind && !stop_requested() ? schema_open(ROLE_SOURCE, source, "relay note", &ignored) : NULL;

    if (pg)
        relay_note(pg, epoch, 0, kind, explanation);
}
