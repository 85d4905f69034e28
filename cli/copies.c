#include "cli/copies.h"

#include "outbox/kafka_tail.h"

/* An older schema, or a damaged one, lacks what we ask for. */
static bool is_unanswerable(const struct error *error)
{
    return error_is(error, "42") || error_is(error, "3F");
}

static bool refuse_rival(struct watch watch, enum role role, const struct endpoint *endpoint, struct error *error)
{
    enum sighting verdict = SAW_NO_SIGN;

    if (!watch_run(watch, &verdict, error))
        return is_unanswerable(error);
    return verdict != SAW_RIVAL || lineage_refuse(role, error) ||
           error_wrap(error, "%s %s", role_name(role), endpoint->name);
}

/* A store may lag for many reasons, so that alone is held against it only if it shows some sign of being a copy. */
static bool check_store(struct pairing pairing, const struct endpoint *source, const struct endpoint *store,
                        struct error *error)
{
    AUTO_PG struct pg *pg = schema_connect(ROLE_STORE, store, "check", error);
    struct lineage lineage;

    if (!pg)
        return true;
    pairing.find_mark = find_mark_in_store;
    pairing.stage = pg;
    struct pairing second = pairing;
    if (!refuse_rival(watch_for_other_source(&pairing), ROLE_SOURCE, source, error))
        return false;
    if (!lineage_read(pg, ROLE_STORE, &lineage, error))
        return is_unanswerable(error);
    struct watch watch = watch_for_other_stage(&second);

    watch.is_suspect = lineage.has_moved;
    return !pairing.marked || !(lineage.has_moved || lineage.has_other_address || lineage.has_rival) ||
           refuse_rival(watch, ROLE_STORE, store, error);
}

bool refuse_copies(const struct config *config, const struct endpoint *source, struct names topics, struct error *error)
{
    AUTO_PG struct pg *pg = schema_connect(ROLE_SOURCE, source, "check", error);
    struct lineage lineage;

    if (!pg)
        return true;
    if (!lineage_read(pg, ROLE_SOURCE, &lineage, error) && !is_unanswerable(error))
        return error_wrap(error, "source %s", source->name);

    struct pairing pairing = {pg, source->name, lineage.text, .find_mark = find_mark_in_topics};
    for (size_t i = 0; i < config->store_count; i++)
        if (!check_store(pairing, source, &config->stores[i], error))
            return false;
    if (topics.count == 0)
        return true;

    AUTO_KAFKA struct kafka_client *client = kafka_tail_client(config->kafka, "read_uncommitted", error);
    pairing.stage = &(struct watched_topics){client, topics};
    return client && refuse_rival(watch_for_other_source(&pairing), ROLE_SOURCE, source, error);
}
