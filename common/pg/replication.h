/* The streaming replication protocol, on a connection where pg_script() has run START_REPLICATION. Positions are those
 * of the WAL. Nothing here waits. */
#pragma once

#include "common/pg/pg.h"

enum replication_kind {
    REPLICATION_NOTHING, /* no whole message has come */
    REPLICATION_DATA,
    REPLICATION_KEEPALIVE, /* all that committed before its position has been sent */
};

struct replication_message {
    enum replication_kind kind;
    int64_t position;
    struct bytes data;
    char *block; /* holds the data; free it with PQfreemem() */
};

bool replication_receive(struct pg *pg, struct replication_message *message, struct error *error) MUST_CHECK;
/* Shows that we are alive, and lets the slot forget all before `confirmed`, unless that is 0. */
bool replication_report(struct pg *pg, int64_t received, int64_t confirmed, bool wants_keepalive, struct error *error)
    MUST_CHECK;
int replication_socket(const struct pg *pg);
