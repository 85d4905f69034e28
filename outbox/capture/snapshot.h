/* Which transactions a snapshot of the source sees. This touches no server. */
#pragma once

#include "common/list.h"

struct snapshot {
    uint64_t next; /* no transaction from this one on had ended */
    LIST_OF(uint64_t) open;
};

/* Takes the text of pg_current_snapshot(). */
struct snapshot snapshot_parse(const char *text);
void snapshot_finish(struct snapshot *snapshot);

/* The WAL has only the low half of a transaction's id. This gives the whole id that is nearest to the snapshot. */
uint64_t snapshot_widen(const struct snapshot *snapshot, uint32_t xid);
bool snapshot_sees(const struct snapshot *snapshot, uint64_t xid);

#define AUTO_SNAPSHOT __attribute__((cleanup(snapshot_finish)))
