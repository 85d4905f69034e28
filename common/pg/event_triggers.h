/* Another tool's event trigger may refuse our DDL, and PostgreSQL's message does not say which one did. */
#pragma once

#include "common/pg/pg.h"

/* After DDL has failed and been rolled back, adds to the error the event triggers that may have raised it. */
void name_event_triggers(struct pg *pg, struct error *error);
