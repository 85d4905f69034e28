#include "cli/apply/further_indexes.h"

#include "common/pg/lock_retry.h"
#include "common/pg/rows.h"

enum {
    MOST_RACES = 3
};

void further_indexes_declare(const struct plan *plan, struct plan_database *store, const struct plan_index *index)
{
    AUTO_JSON json_t *wanted = names_encode(config_index(plan->config, index->name)->also_index);

    if (json_array_size(wanted) ||
        member_flag(json_object_get(store->applied_json, index->name), "has_further_indexes"))
        plan_add_step(store, "select outdex.declare_further_indexes($1, $2)", "index", index->name, json_text(wanted));
}

static bool run_script(struct pg *pg, void *sql, struct error *error)
{
    return pg_script(pg, sql, error);
}

/* A concurrent statement waits for older transactions. Nobody queues behind that wait, so it needs no lock timeout. */
static struct pg *open_builder(const struct plan_database *store, struct error *error)
{
    struct pg *pg = schema_open(ROLE_STORE, store->endpoint, "apply", error);

    if (pg && pg_pin(pg, "lock_timeout", "0", error))
        return pg;
    pg_close(pg);
    return NULL;
}

static bool run_statement(struct pg *builder, const json_t *next, struct error *error)
{
    AUTO_FREE char *sql = text_copy(member_text(next, "statement"));

    if (!member_flag(next, "is_concurrent"))
        return transact_retrying_locks(builder, true, run_script, sql, error);
    pg_set_deadline(builder, PG_BULK_SECONDS);
    return pg_run_outside_transaction(builder, sql, error);
}

bool further_indexes_build(struct plan_database *store, struct error *error)
{
    AUTO_PG struct pg *builder = NULL;

    for (int races = 0;;) {
        AUTO_JSON json_t *next =
            rows_json(store->pg, error, "select to_json(s) from outdex.further_index_statements(null) s limit 1");

        if (!json_is_object(next))
            return next != NULL;
        builder = builder ? builder : open_builder(store, error);
        if (builder && run_statement(builder, next, error))
            continue;
        /* A swap may have taken the table away since the statement was written. */
        if ((error_is(error, "42P01") || error_is(error, "42704") || error_is(error, "40P01")) && ++races < MOST_RACES)
            continue;
        if (*error->sqlstate && !*error->remedy)
            error_record_remedy(error, "Correct or remove that entry of `also_index`, and run `outdex apply` again");
        return error_wrap(error, "also_index of index %s", member_text(next, "index_name"));
    }
}
