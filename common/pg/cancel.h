/* Asks the server to end the statement that a connection is running. */
#pragma once

#include <libpq-fe.h>

/* It waits a second at most, and says nothing of the outcome: the statement's own result tells that. */
void pg_send_cancel(PGconn *connection);
