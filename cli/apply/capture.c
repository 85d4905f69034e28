#include "cli/apply/capture.h"

#include "outbox/capture/slot.h"

static bool make_slot(struct plan_database *source, struct error *error)
{
    int64_t is_held_up = 0;

    if (!pg_number(source->pg, &is_held_up, error,
                   "select count(*) from pg_stat_activity where backend_xid is not null and pid <> pg_backend_pid() "
                   "and (xact_start < now() - interval '2 s' or xact_start is null)"))
        return false;
    if (is_held_up)
        fputs("waiting for open transactions to end, in any database of the server\n", stderr);
    return slot_ensure(source->pg, error);
}

static bool drain_slot(struct plan_database *source, struct error *error)
{
    return slot_drain(source->endpoint, source->pg, error);
}

static bool drop_slot(struct plan_database *source, struct error *error)
{
    return slot_drop(source->pg, error);
}

static void add_statement(struct plan_database *source, const char *sql)
{
    list_add(source->steps, (struct step){sql, "replication", .name = "slot"});
}

static void add_action(struct plan_database *source, step_action *action)
{
    list_add(source->steps, (struct step){.action = action});
}

void capture_add_first_steps(struct plan_database *source, bool wants_wal)
{
    if (wants_wal && !source->reads_wal) {
        add_statement(source, "select outdex.open_publication()");
        add_action(source, make_slot);
        add_statement(source, "select outdex.want_wal()");
    } else if (!wants_wal && source->reads_wal) {
        add_statement(source, "select outdex.give_up_wal()");
    }
}

void capture_add_last_steps(struct plan_database *source, bool wants_wal)
{
    if (wants_wal || !source->has_wal_objects)
        return;
    add_action(source, drain_slot);
    add_statement(source, "select outdex.stop_reading_wal()");
    add_action(source, drop_slot);
}
