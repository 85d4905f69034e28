#include "outbox/relay/takeover.h"

#include "common/clock.h"
#include "common/log.h"

static bool find_mark_in_sink(void *context, const char *source, struct newest_mark *newest, struct error *error)
{
    const struct publisher *publisher = context;

    (void)source;
    return publisher->sink->find_mark(publisher->sink, publisher->tables->streams, publisher->tables->count, newest,
                                      error);
}

/* This database may be a copy of the real source. That must be ruled out before the sink is attached, since attaching
 * would fence the real source's relay. */
static bool rule_out_copy(struct publisher *publisher, struct error *error)
{
    struct pairing pairing = {publisher->pg, publisher->source, publisher->lineage.text, find_mark_in_sink,
                              .sink = publisher};

    return lineage_read(publisher->pg, ROLE_SOURCE, &publisher->lineage, error) &&
           lineage_await_turn(publisher->pg, ROLE_SOURCE, &publisher->lineage, watch_for_other_source(&pairing), NULL,
                              error);
}

/* If the sink holds a version that this source never gave out, the source has been restored. */
static bool detect_lost_history(struct publisher *publisher, struct error *error)
{
    const struct tables *tables = publisher->tables;
    AUTO_JSON json_t *versions = json_array();
    int64_t is_lost = 0;

    for (const struct stream *stream = tables->streams; stream < tables->streams + tables->count; stream++) {
        publisher->last_version = greatest(publisher->last_version, stream->highest_version);
        json_array_append_new(versions, json_integer(stream->highest_version));
        json_array_append_new(versions, json_integer(least(stream->lowest_version, stream->highest_version)));
    }
    AUTO_FREE char *text = json_text(versions);
    if (!pg_number(publisher->pg, &is_lost, error, "select outdex.check_history($1, $2)::int", text,
                   PG_BOOLEAN(publisher->sink->state(publisher->sink) == SINK_WHOLE)))
        return false;
    if (is_lost)
        log_warning(tables->subject, "it is behind what it has published, as after a restore; all rows will be "
                                     "published again");
    return true;
}

/* With no broker there is no such check. There each build finds out by itself, from the link in its next mark. */
static bool detect_lost_topics(const struct tables *tables, struct error *error)
{
    each (table, *tables) {
        const struct stream *stream = &tables->streams[table->stream];

        if (!stream->topic || stream->lowest_version >= stream->expected_version)
            continue;
        table_log_full_refill(table, "its topic has lost records that it had acknowledged");
        if (!pg_run(tables->pg, error, "select outdex.refill_lost_topic($1)", PG_INTEGER(table->id)))
            return false;
    }
    return true;
}

static bool load_expected_versions(struct tables *tables, struct error *error)
{
    if (!tables_load(tables, error))
        return false;
    each (table, *tables)
        tables->streams[table->stream].expected_version = table->acknowledged_version;
    return true;
}

/* Every lane gets a mark before any record, so that every record is counted in the link of a later mark. The
 * fingerprints are compared first, or the marks would describe the tables as the last relay knew them. */
static bool send_first_marks(struct publisher *publisher, struct fingerprints *fingerprints, struct error *error)
{
    struct pg *pg = publisher->pg;

    if (!load_expected_versions(publisher->tables, error) ||
        !fingerprints_check(fingerprints, publisher->tables, error) ||
        !pg_number(pg, &publisher->present.time, error, "select outdex.microseconds(pg_catalog.now())") ||
        !pg_number(pg, &publisher->lineage_since, error, "select outdex.lineage_since($1)", publisher->lineage.text))
        return false;
    /* A table's `log` is the clock's time at its first `apply`, and its first build waits for a version above that. */
    each (table, *publisher->tables)
        publisher->version_floor = greatest(publisher->version_floor, table->log);
    return publisher_deliver(publisher, MARKS_FOR_ALL, error);
}

/* Losses are looked for before any version is taken, since new versions would hide their signs. */
bool take_over_source(const struct config *config, struct publisher *publisher, struct fingerprints *fingerprints,
                      struct error *error)
{
    struct tables *tables = publisher->tables;

    return load_expected_versions(tables, error) && lineage_check_prefix(publisher->pg, ROLE_SOURCE, config, error) &&
           rule_out_copy(publisher, error) &&
           pg_run(publisher->pg, error, "select outdex.check_lease('relay', $1)", PG_INTEGER(publisher->epoch)) &&
           publisher->sink->attach(publisher->sink, tables->streams, tables->count, error) &&
           detect_lost_history(publisher, error) && detect_lost_topics(tables, error) &&
           pg_run(publisher->pg, error, "select outdex.republish_vanished_keys()") &&
           send_first_marks(publisher, fingerprints, error);
}
