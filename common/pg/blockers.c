#include "common/pg/blockers.h"

#include "common/config/duration.h"
#include "common/embedded.h"

static const char *const blocker_reason_names[BLOCKS_KINDS] = {
    [BLOCKS_RELAY] = "relay",         [BLOCKS_TENANT] = "tenant", [BLOCKS_NEW_SLOT] = "new slot",
    [BLOCKS_FULL_SLOT] = "full slot", [BLOCKS_WORKER] = "worker", [BLOCKS_SWAP] = "swap"};

static enum blocker_reason reason_named(const char *name)
{
    for (enum blocker_reason reason = BLOCKS_RELAY; reason < BLOCKS_KINDS; reason++)
        if (text_equal(name, blocker_reason_names[reason]))
            return reason;
    return BLOCKS_COMMAND;
}

json_t *blockers_read(struct pg *pg, const char *wanted, const char *parameter, struct error *error)
{
    AUTO_FREE char *sql = text_format("with wanted (reason, name, target, mode, waiter) as materialized (%s),\n%s",
                                      wanted, embedded_text("sql/queries/blockers.sql"));

    return parameter ? pg_json(pg, error, sql, parameter) : pg_json(pg, error, sql);
}

struct blockers blockers_decode(const json_t *json)
{
    struct blockers blockers = {0};

    each_item (item, json)
        list_add(blockers, (struct blocker){.reason = reason_named(member_text(item, "reason")),
                                            .name = member_text(item, "name"),
                                            .table = member_text(item, "table"),
                                            .mode = member_text(item, "mode"),
                                            .is_queued = member_flag(item, "is_queued"),
                                            .pid = member_integer(item, "pid"),
                                            .prepared = member_text(item, "prepared"),
                                            .role = member_text(item, "role"),
                                            .application = member_text(item, "application"),
                                            .database = member_text(item, "database"),
                                            .seconds = json_number_value(json_object_get(item, "seconds"))});
    return blockers;
}

char *blocker_text(const struct blocker *blocker)
{
    AUTO_FREE char *age = duration_text(blocker->seconds);
    struct buffer text = {0};

    if (blocker->prepared)
        buffer_printf(&text, "the prepared transaction %s", blocker->prepared);
    else
        buffer_printf(&text, "%ssession %" PRId64, blocker->table ? "" : "the open transaction of ", blocker->pid);
    if (blocker->role)
        buffer_printf(&text, " (role %s", blocker->role);
    else
        buffer_printf(&text, " (a process of the server");
    if (blocker->application)
        buffer_printf(&text, ", application %s", blocker->application);
    if (blocker->database)
        buffer_printf(&text, ", database %s", blocker->database);
    if (blocker->seconds >= 1)
        buffer_printf(&text, ", open for %s", age);
    buffer_printf(&text, ")");
    if (blocker->table)
        buffer_printf(&text, ", which %s the lock %s on table %s", blocker->is_queued ? "is waiting for" : "holds",
                      blocker->mode, blocker->table);
    return text.data;
}

char *blocker_remedy(const struct blocker *blocker)
{
    if (blocker->prepared)
        return text_format("Have its owner commit it, or run ROLLBACK PREPARED %s in its database", blocker->prepared);
    return text_format("Let that transaction end, or run `select pg_terminate_backend(%" PRId64 ")`", blocker->pid);
}
