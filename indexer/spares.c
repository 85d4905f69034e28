#include "indexer/spares.h"

#include "common/clock.h"
#include "common/list.h"
#include "common/log.h"
#include "common/pg/schema.h"
#include "common/task.h"

#include <pthread.h>

enum {
    IDLE_MS = 10000,
    REFUSAL_MS = 30000, /* the pause after a connection could not be opened, as when the store has no slot left */
};

struct spares {
    const struct endpoint *store;
    pthread_mutex_t lock;
    LIST_OF(struct spare) free; /* the open connections come last */
    int64_t plans, used_at, usable_at;
};

struct pg *open_for_writing(const struct endpoint *store, struct error *error)
{
    struct pg *pg = schema_open(ROLE_STORE, store, "worker", error);

    if (pg && !pg_reuse_plans(pg, error)) {
        pg_close(pg);
        return NULL;
    }
    if (pg)
        pg_defer_no_constraints(pg);
    return pg;
}

struct spares *spares_create(const struct endpoint *store, size_t count)
{
    struct spares *spares = allocate(1, sizeof *spares);

    spares->store = store;
    pthread_mutex_init(&spares->lock, NULL);
    for (size_t i = 0; i < count; i++)
        list_add(spares->free, (struct spare){0});
    return spares;
}

static void disconnect(struct spare *spare)
{
    pg_close(spare->pg);
    spare->pg = NULL;
}

void spares_destroy(struct spares *spares)
{
    each (spare, spares->free)
        disconnect(spare);
    free(spares->free.items);
    pthread_mutex_destroy(&spares->lock);
    free(spares);
}

bool spares_take(struct spares *spares, struct spare *spare)
{
    pthread_mutex_lock(&spares->lock);
    bool is_taken =
        spares->free.count && (spares->free.items[spares->free.count - 1].pg || clock_ms() >= spares->usable_at);

    if (is_taken) {
        *spare = spares->free.items[--spares->free.count];
        if (spare->plans != spares->plans)
            disconnect(spare);
        spare->plans = spares->plans;
    }
    pthread_mutex_unlock(&spares->lock);
    return is_taken;
}

bool spare_connect(struct spares *spares, struct spare *spare)
{
    struct error error;

    if (!spare->pg)
        spare->pg = open_for_writing(spares->store, &error);
    if (spare->pg)
        return true;
    AUTO_FREE char *subject = text_format("store %s", spares->store->name);

    if (!stop_requested())
        log_info(subject, "going on without a spare connection: %s", error.message);
    pthread_mutex_lock(&spares->lock);
    spares->usable_at = clock_ms() + REFUSAL_MS;
    pthread_mutex_unlock(&spares->lock);
    return false;
}

void spares_give_back(struct spares *spares, struct spare spare)
{
    if (spare.pg && pg_is_lost(spare.pg))
        disconnect(&spare);
    pthread_mutex_lock(&spares->lock);
    list_add(spares->free, spare);
    if (!spare.pg) {
        memmove(spares->free.items + 1, spares->free.items, (spares->free.count - 1) * sizeof spare);
        spares->free.items[0] = spare;
    }
    spares->used_at = clock_ms();
    pthread_mutex_unlock(&spares->lock);
}

void spares_forget_plans(struct spares *spares)
{
    pthread_mutex_lock(&spares->lock);
    spares->plans++;
    pthread_mutex_unlock(&spares->lock);
}

void spares_close_idle(struct spares *spares)
{
    pthread_mutex_lock(&spares->lock);
    if (clock_ms() - spares->used_at >= IDLE_MS)
        each (spare, spares->free)
            disconnect(spare);
    pthread_mutex_unlock(&spares->lock);
}
