#include "outbox/capture/former_slot.h"

#include "common/clock.h"
#include "common/embedded.h"
#include "common/log.h"
#include "common/pg/connect.h"
#include "common/pg/options.h"
#include "common/pg/schema.h"
#include "common/task.h"

#include <stdatomic.h>

enum {
    TICK_MS = 500,
    LONGEST_PAUSE_MS = 60000,
};

struct former_slot {
    const struct endpoint *source;
    char *subject;
    struct task *task;
    atomic_bool is_due;
    bool has_warned;
};

/* The present primary is among the hosts too, and its slot of that name is the slot in use. */
static bool is_host_clean(const char *url, const char *cluster, const char *slot, bool *is_primary)
{
    struct error ignored;
    int64_t is_standby = 0, is_clean = 0;
    AUTO_PG struct pg *pg = pg_open(url, "former slot", &ignored);

    if (!pg || !pg_number(pg, &is_standby, &ignored, "select pg_is_in_recovery()::int"))
        return false;
    *is_primary = !is_standby;
    return is_standby &&
           pg_number(pg, &is_clean, &ignored, embedded_text("sql/queries/drop_former_slot.sql"), cluster, slot) &&
           is_clean;
}

/* Whether the connection string has other hosts than the primary, and all are now without the slot. */
static bool clean_other_hosts(const char *url, const char *cluster, const char *slot)
{
    size_t count = options_count_hosts(url), clean = 0, primaries = 0;

    for (size_t i = 0; count > 1 && i < count; i++) {
        AUTO_FREE char *host_url = options_for_host(url, i);
        bool is_primary = false;

        clean += is_host_clean(host_url, cluster, slot, &is_primary);
        primaries += is_primary;
    }
    return count > 1 && primaries == 1 && clean == count - 1;
}

/* Returns false if it should be tried again. */
static bool settle(struct former_slot *former)
{
    struct error ignored;
    AUTO_PG struct pg *pg = schema_open(ROLE_SOURCE, former->source, "former slot", &ignored);
    AUTO_JSON json_t *found =
        pg ? pg_json(pg, &ignored,
                     "select json_build_object('name', former_name, 'cluster', outdex.cluster_id()) "
                     "from outdex.slot where former_name is not null")
           : NULL;
    const char *slot = member_text(found, "name");

    if (!slot)
        return found != NULL;
    if (clean_other_hosts(former->source->url, member_text(found, "cluster"), slot)) {
        log_info(former->subject, "its former primary no longer has the replication slot %s", slot);
        return pg_run(pg, &ignored, "select outdex.forget_former_slot()");
    }
    if (!former->has_warned)
        log_warning(
            former->subject,
            "it has a new primary. The replication slot %s may be left on the former primary, and hold back WAL "
            "there; see `outdex status`",
            slot);
    former->has_warned = true;
    return options_count_hosts(former->source->url) < 2;
}

static void run(void *argument)
{
    struct former_slot *former = argument;
    int64_t since = 0, due = INT64_MAX;

    while (task_sleep(TICK_MS)) {
        if (atomic_exchange(&former->is_due, false))
            since = due = clock_ms();
        if (clock_ms() >= due)
            due = settle(former) ? INT64_MAX : clock_ms() + least((clock_ms() - since) / 4, LONGEST_PAUSE_MS);
    }
}

struct former_slot *former_slot_start(const struct endpoint *source)
{
    struct former_slot *former = allocate(1, sizeof *former);

    *former = (struct former_slot){source, .subject = text_format("source %s", source->name)};
    former->task = task_start(former->subject, run, former);
    return former;
}

void former_slot_stop(struct former_slot *former)
{
    if (!former)
        return;
    task_join(former->task);
    free(former->subject);
    free(former);
}

void former_slot_look(struct former_slot *former)
{
    former->is_due = true;
}
