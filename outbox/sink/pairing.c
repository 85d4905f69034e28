#include "outbox/sink/pairing.h"

#include "common/embedded.h"
#include "common/json.h"
#include "common/pg/peer_view.h"

void newest_mark_take_with_origin(struct newest_mark *newest, int64_t version, const char *lineage, const char *origin)
{
    if (version <= newest->version)
        return;
    newest->version = version;
    snprintf(newest->lineage, sizeof newest->lineage, "%s", lineage ? lineage : "");
    snprintf(newest->origin, sizeof newest->origin, "%s", origin ? origin : "");
}

void newest_mark_take(struct newest_mark *newest, int64_t version, const char *lineage)
{
    newest_mark_take_with_origin(newest, version, lineage, NULL);
}

bool find_mark_in_store(void *sink, const char *source, struct newest_mark *newest, struct error *error)
{
    AUTO_JSON json_t *mark = pg_json(sink, error, embedded_text("sql/queries/newest_mark.sql"), source);

    newest_mark_take(newest, member_integer(mark, "version"), member_text(mark, "lineage"));
    if (!member_flag(mark, "has_heartbeats"))
        return mark != NULL;
    AUTO_JSON json_t *heartbeat =
        pg_json(sink, error, "select to_json(h) from outdex.heartbeats h where source = $1", source);

    newest_mark_take(newest, member_integer(heartbeat, "version"), member_text(heartbeat, "lineage"));
    return heartbeat != NULL;
}

static bool check_origin(const struct pairing *pairing, const struct newest_mark *mark, struct error *error)
{
    AUTO_PEER_VIEW struct peer_view source = {0};

    if (pairing->ignores_origin || !*mark->origin)
        return true;
    if (!peer_view_read(pairing->pg, ROLE_SOURCE, true, &source, error))
        return false;
    return peer_view_may_follow(&source, mark->origin) ||
           (pg_run(pairing->pg, error, "select outdex.note_foreign_topics()") && lineage_refuse_topics(error));
}

/* The mark is read first. The other way round, our own relay's next mark could pass for another's. */
static bool look_for_other_source(void *context, enum sighting *sighting, struct error *error)
{
    struct pairing *pairing = context;
    struct newest_mark mark = {0};
    int64_t issued = 0;

    if (!pairing->find_mark(pairing->sink, pairing->source, &mark, error) || !check_origin(pairing, &mark, error) ||
        !pg_number(pairing->pg, &issued, error, "select last_value from outdex.last_version"))
        return false;
    if (mark.version <= issued && (!*mark.lineage || !*pairing->lineage || text_equal(mark.lineage, pairing->lineage)))
        *sighting = SAW_NO_SIGN;
    else
        *sighting = pairing->has_looked && mark.version > pairing->marked ? SAW_OTHER_AT_WORK : SAW_SILENCE;
    pairing->has_looked = true;
    pairing->marked = mark.version;
    return true;
}

/* While no relay leads, the sink is not even asked, since it may be down. */
static bool look_for_other_sink(void *context, enum sighting *sighting, struct error *error)
{
    struct pairing *pairing = context;
    struct newest_mark mark = {0};
    int64_t acknowledged = 0, is_relayed = 0;

    *sighting = SAW_NO_SIGN;
    if (!pg_number(pairing->pg, &is_relayed, error, "select outdex.lease_is_held('relay')::int"))
        return false;
    if (!is_relayed)
        return true;
    if (!pg_number(pairing->pg, &acknowledged, error, "select last_value from outdex.acknowledged_version") ||
        !pairing->find_mark(pairing->sink, pairing->source, &mark, error))
        return false;
    if (pairing->has_looked && mark.version > pairing->marked)
        *sighting = SAW_OWN_WORK;
    else if (mark.version < acknowledged)
        *sighting = pairing->has_looked && acknowledged > pairing->acknowledged ? SAW_OTHER_AT_WORK : SAW_SILENCE;
    pairing->has_looked = true;
    pairing->marked = mark.version;
    pairing->acknowledged = acknowledged;
    return true;
}

struct watch watch_for_other_source(struct pairing *pairing)
{
    return (struct watch){look_for_other_source, pairing, WATCH_PROOF_MS, .silence_ms = WATCH_SHORT_MS};
}

struct watch watch_for_other_sink(struct pairing *pairing)
{
    return (struct watch){look_for_other_sink, pairing, WATCH_PROOF_MS, .silence_ms = WATCH_SHORT_MS};
}
