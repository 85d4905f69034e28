#include "cli/apply/capture.h"

#include "common/task.h"
#include "outbox/capture/slot.h"

enum {
    QUIET_SECONDS = 2,
    GIVE_UP_SECONDS = 300,
};

static bool make_slot(struct plan_database *source, struct error *error)
{
    if (slot_ensure(source->pg, QUIET_SECONDS, error))
        return true;
    if (!error->timed_out)
        return false;
    fputs("waiting for open transactions to end, in any database of the server\n", stderr);
    return slot_ensure(source->pg, stop_is_timed() ? PG_BULK_SECONDS : GIVE_UP_SECONDS, error) ||
           (error->timed_out &&
            error_remedy(error, "A transaction has been open for minutes: end it, and run this again"));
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

void capture_add_first_steps(const struct plan *plan, struct plan_database *source, bool wants_wal)
{
    list_add(source->steps, (struct step){"select outdex.set_max_outbox($1)", "table", "outdex.outbox",
                                          .parameters = {text_format("%" PRId64, plan->config->max_outbox)}});
    list_add(source->steps, (struct step){"select outdex.set_slot_limit($1)",
                                          .parameters = {text_copy(PG_BOOLEAN(plan->config->slot_may_fill_disk))}});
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
    list_add(source->steps, (struct step){.sql = "select outdex.finish_triggers()"});
    if (wants_wal || !source->has_wal_objects)
        return;
    add_action(source, drain_slot);
    add_statement(source, "select outdex.stop_reading_wal()");
    add_action(source, drop_slot);
}
