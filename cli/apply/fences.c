#include "cli/apply/fences.h"

#include "common/pg/lock_retry.h"
#include "common/pg/rows.h"

/* The fences that one store has for one source. */
struct fences {
    const char *source, *newest;
    PGresult *tokens;
};

static bool take_tokens(struct pg *pg, void *context, struct error *error)
{
    struct fences *fences = context;

    PQclear(fences->tokens);
    fences->tokens = pg_query(pg, error, "select outdex.tokens_of_writers()");
    return fences->tokens != NULL;
}

static bool store_tokens(struct pg *pg, void *context, struct error *error)
{
    const struct fences *fences = context;

    return pg_run(pg, error, "select outdex.give_fences_tokens($1, $2, $3)", fences->source, fences->newest,
                  pg_value(fences->tokens).data);
}

static bool give_tokens_in(const struct plan *plan, const struct plan_database *store, struct error *error)
{
    AUTO_JSON json_t *waiting = rows_json(store->pg, error, "select outdex.fences_without_tokens()");

    each (source, plan->databases) {
        struct fences fences = {source->endpoint->name, .newest = member_text(waiting, source->endpoint->name)};

        if (source->role != ROLE_SOURCE || !fences.newest)
            continue;
        bool succeeded = (transact_retrying_locks(source->pg, true, take_tokens, &fences, error) ||
                          error_wrap(error, "asking source %s for its open transactions", fences.source)) &&
                         transact_retrying_locks(store->pg, true, store_tokens, &fences, error);

        PQclear(fences.tokens);
        if (!succeeded)
            return false;
    }
    return waiting != NULL;
}

bool fences_give_tokens(const struct plan *plan, struct error *error)
{
    each (store, plan->databases)
        if (store->role == ROLE_STORE && !plan->is_dry_run && !give_tokens_in(plan, store, error))
            return error_wrap(error, "store %s", store->endpoint->name);
    return true;
}
