#include "common/pg/event_triggers.h"

#include "common/embedded.h"

void name_event_triggers(struct pg *pg, struct error *error)
{
    struct error unasked;

    if (!*error->sqlstate || error->transient || error->kind != ERROR_SERVER || pg_is_lost(pg))
        return;
    AUTO_RESULT PGresult *result =
        pg_query(pg, &unasked, embedded_text("sql/queries/event_triggers.sql"), error->message);
    const char *names = pg_value(result).data;

    if (!names)
        return;
    size_t length = strlen(error->message);
    snprintf(error->message + length, sizeof error->message - length, " (perhaps from the event trigger %s)", names);
    error_record_remedy(error, "If so, have it let outdex's statements through, or turn it off meanwhile with ALTER "
                               "EVENT TRIGGER ... DISABLE");
}
