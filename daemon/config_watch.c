#include "daemon/config_watch.h"

#include "common/log.h"
#include "common/pg/lineage.h"
#include "daemon/checks.h"

/* An export's address includes its access key, so rotating the key counts as a change. That needs no `apply`. */
static bool has_new_exports(const struct config *known, const struct config *fresh)
{
    each (export, fresh->exports) {
        const struct export_config *before = config_export(known, export->name);

        if (!before || !text_equal(before->address, export->address))
            return true;
    }
    return false;
}

/* A source that has left the file is being retired. Its relay must stop, or what it published would stay in Kafka. */
static bool has_lost_a_source(const struct config *known, const struct config *fresh)
{
    for (size_t i = 0; i < known->source_count; i++)
        if (!config_source(fresh, known->sources[i].name))
            return true;
    return false;
}

static bool differs_in_databases(const struct config *known, const struct config *fresh)
{
    bool has_any = has_new_exports(known, fresh) || has_lost_a_source(known, fresh);

    for (size_t i = 0; i < fresh->source_count; i++)
        has_any |= !config_source(known, fresh->sources[i].name);
    for (size_t i = 0; i < fresh->store_count; i++)
        has_any |= !config_store(known, fresh->stores[i].name);
    return has_any;
}

static void read_if_changed(struct config_watch *watch)
{
    struct error error;

    if (!config_has_changed(watch->config->path, &watch->seen))
        return;

    config_watch_finish(watch);
    watch->fresh = config_load(watch->config->path, &error);
    if (!watch->fresh)
        log_warning("outdex", "the file has changed, and this process cannot read it: %s", error.message);
    else if (!differs_in_databases(watch->config, watch->fresh))
        config_watch_finish(watch);
}

/* The lineage is recorded only after `apply` has set up a database's definitions, so it shows that they are
 * complete. */
static bool is_applied(const struct config *config, enum role role, const struct endpoint *endpoint)
{
    struct error error;
    struct lineage lineage;
    AUTO_PG struct pg *pg = schema_open(role, endpoint, "check", &error);

    return pg && lineage_read(pg, role, &lineage, &error) && lineage.is_applied &&
           text_equal(lineage.prefix, lineage_prefix_of(config));
}

bool config_watch_needs_restart(struct config_watch *watch)
{
    struct error error;

    read_if_changed(watch);
    const struct config *known = watch->config, *fresh = watch->fresh;
    bool is_any_applied = fresh && (has_new_exports(known, fresh) || has_lost_a_source(known, fresh));

    for (size_t i = 0; fresh && i < fresh->source_count; i++)
        is_any_applied |=
            !config_source(known, fresh->sources[i].name) && is_applied(fresh, ROLE_SOURCE, &fresh->sources[i]);
    for (size_t i = 0; fresh && i < fresh->store_count; i++)
        is_any_applied |=
            !config_store(known, fresh->stores[i].name) && is_applied(fresh, ROLE_STORE, &fresh->stores[i]);
    return is_any_applied && check_databases(fresh, &error);
}

void config_watch_finish(struct config_watch *watch)
{
    config_destroy(watch->fresh);
    watch->fresh = NULL;
}
