/* One turn of the audit: the pages of one index that are due, and a second's worth at most. */
#pragma once

#include "audit/connections.h"

enum turn_outcome {
    TURN_NONE_DUE,
    TURN_WORKED,
    TURN_PUT_OFF, /* the index has to wait, and others may go on */
};

/* Takes a turn at one of the indexes that are audited from this store. It reports its own failures. */
enum turn_outcome turn_take(struct audit_connections *connections, const char *store);
