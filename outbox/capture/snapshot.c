#include "outbox/capture/snapshot.h"

struct snapshot snapshot_parse(const char *text)
{
    char *rest = NULL;
    struct snapshot snapshot = {.next = strtoull(text + strcspn(text, ":") + (strchr(text, ':') != NULL), &rest, 10)};

    while (rest[0] && rest[1])
        list_add(snapshot.open, strtoull(rest + 1, &rest, 10));
    return snapshot;
}

void snapshot_finish(struct snapshot *snapshot)
{
    free(snapshot->open.items);
}

uint64_t snapshot_widen(const struct snapshot *snapshot, uint32_t xid)
{
    return snapshot->next + (uint64_t)(int64_t)(int32_t)(xid - (uint32_t)snapshot->next);
}

bool snapshot_sees(const struct snapshot *snapshot, uint64_t xid)
{
    each (open, snapshot->open)
        if (*open == xid)
            return false;
    return xid < snapshot->next;
}
