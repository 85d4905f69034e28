#include "daemon/direct_sink.h"

#include "common/clock.h"
#include "common/retry.h"
#include "common/task.h"
#include "indexer/indexer.h"
#include "outbox/timing.h"

enum {
    SHORTEST_PAUSE_MS = 100,
    LONGEST_PAUSE_MS = 60000,
    SETTLED_MS = 2000
};

struct store_writer {
    struct maintenance *maintenance;
    struct indexer *indexer; /* NULL once the store has missed a delivery */
    bool is_paired;          /* it is known to be no copy of the store that the source feeds */
    struct error failure;    /* why it is not watched */
    struct pg *watched;      /* from find_mark() until attach() */
    struct retry retry;
    int64_t failing_since, due;
    char *subject;
};

struct direct_sink {
    struct sink sink;
    const struct config *config;
    const struct endpoint *source;
    const struct stream *streams;
    struct store_writer *writers;
    size_t writer_count;

    /* While the applier thread runs, it alone may touch the writers and these. */
    struct task *applier;
    struct arrival *arrivals;
    size_t arrival_count;
    char *bytes; /* which the arrivals borrow from */
    struct error failure;
};

static size_t open_writers(const struct direct_sink *self)
{
    size_t count = 0;

    for (size_t i = 0; i < self->writer_count; i++)
        count += self->writers[i].indexer != NULL;
    return count;
}

/* Bringing a store or an index back makes the relay publish the whole outbox again, to the others too. So a store that
 * keeps failing is tried less and less often. */
static void put_off(struct store_writer *writer, int64_t longest_ms)
{
    if (!writer->failing_since)
        writer->failing_since = clock_ms();
    writer->due = clock_ms() + least(SHORTEST_PAUSE_MS + (clock_ms() - writer->failing_since) / 2, longest_ms);
}

/* A store that fails is left behind, so that it holds up no other. If it is the only store, the relay reports the
 * failure. */
static void leave_behind(const struct direct_sink *self, struct store_writer *writer, struct error *error)
{
    indexer_close(writer->indexer);
    writer->indexer = NULL;
    put_off(writer, maintenance_reaches_store(writer->maintenance) ? LONGEST_PAUSE_MS : SHORTEST_PAUSE_MS);
    if (self->writer_count > 1)
        retry_failed(&writer->retry, writer->subject, error);
    error->is_from_sink = true;
    error_record_attempt(error, "store %s", maintenance_store(writer->maintenance)->name);
}

static bool is_whole(const struct store_writer *writer)
{
    return writer->indexer && indexer_count(writer->indexer, true) == 0;
}

/* A store that cannot be asked is left for later. A store that has nothing from this source is no copy. */
static bool check_store(const struct direct_sink *self, struct store_writer *writer, struct error *error)
{
    AUTO_PG struct pg *store = schema_open(ROLE_STORE, maintenance_store(writer->maintenance), "check", error);
    struct newest_mark mark = {0};
    struct lineage lineage;

    if (!store || !find_mark_in_store(store, self->source->name, &mark, error) ||
        !lineage_read(store, ROLE_STORE, &lineage, error))
        return true;
    AUTO_PG struct pg *source = schema_open(ROLE_SOURCE, self->source, "check", error);
    struct pairing pairing = {source, self->source->name, .find_mark = find_mark_in_store, .sink = store};

    writer->is_paired =
        source && lineage_check_prefix(store, ROLE_STORE, self->config, error) &&
        (!mark.version || lineage_await_turn(store, ROLE_STORE, &lineage, watch_for_other_sink(&pairing), NULL, error));
    return writer->is_paired || (source && error_wrap(error, "store %s", maintenance_store(writer->maintenance)->name));
}

static bool check_pairing(struct sink *sink, struct error *error)
{
    const struct direct_sink *self = (struct direct_sink *)sink;

    for (struct store_writer *writer = self->writers; writer < self->writers + self->writer_count; writer++)
        if (!writer->is_paired && maintenance_reaches_store(writer->maintenance) && !check_store(self, writer, error))
            return false;
    return true;
}

static void stop_watching(struct store_writer *writer)
{
    pg_close(writer->watched);
    writer->watched = NULL;
}

/* A store that does not answer here is left out by attach(), so none is written to before it has been looked into. */
static bool find_mark(struct sink *sink, const struct stream *streams, size_t count, struct newest_mark *newest,
                      struct error *error)
{
    struct direct_sink *self = (struct direct_sink *)sink;

    (void)streams;
    (void)count;
    (void)error;
    for (struct store_writer *writer = self->writers; writer < self->writers + self->writer_count; writer++) {
        error_record(&writer->failure, ERROR_SERVER, "it cannot be reached");
        if (!writer->watched && writer->is_paired && maintenance_reaches_store(writer->maintenance))
            writer->watched =
                schema_open(ROLE_STORE, maintenance_store(writer->maintenance), "check", &writer->failure);
        if (writer->watched && !(lineage_check_prefix(writer->watched, ROLE_STORE, self->config, &writer->failure) &&
                                 find_mark_in_store(writer->watched, self->source->name, newest, &writer->failure)))
            stop_watching(writer);
    }
    return true;
}

static bool attach(struct sink *sink, struct stream *streams, size_t count, struct error *error)
{
    struct direct_sink *self = (struct direct_sink *)sink;

    for (struct stream *stream = streams; stream < streams + count; stream++) {
        if (stream->topic) {
            error_record(error, ERROR_USAGE, "table %s was applied with Kafka, which this file lacks", stream->table);
            return error_remedy(error, "Restart with the file that was applied");
        }
        stream->lowest_version = INT64_MAX;
    }
    self->streams = streams;
    for (struct store_writer *writer = self->writers; writer < self->writers + self->writer_count; writer++) {
        if (writer->watched)
            writer->indexer = indexer_open(writer->maintenance, INDEXER_DIRECT, error);
        else
            *error = writer->failure;
        stop_watching(writer);
        if (!writer->indexer)
            leave_behind(self, writer, error);
        for (struct stream *stream = streams; writer->indexer && stream < streams + count; stream++)
            indexer_versions(writer->indexer, stream->table, self->source->name, &stream->lowest_version,
                             &stream->highest_version);
    }
    return open_writers(self) > 0;
}

/* An index that fails is left behind in the same way, while the store's others go on. */
static bool apply_in_store(struct direct_sink *self, struct store_writer *writer)
{
    if (indexer_is_outdated(writer->indexer) && !indexer_reload(writer->indexer, &self->failure))
        return false;
    while (!indexer_apply(writer->indexer, self->arrivals, self->arrival_count, &self->failure)) {
        if (!indexer_recover(writer->indexer, &self->failure) || indexer_count(writer->indexer, false) == 0)
            return false;
        put_off(writer, LONGEST_PAUSE_MS);
    }
    if (is_whole(writer) && clock_ms() - writer->due > SETTLED_MS) {
        retry_succeeded(&writer->retry, writer->subject);
        writer->failing_since = 0;
    }
    return true;
}

static void apply(void *argument)
{
    struct direct_sink *self = argument;

    for (struct store_writer *writer = self->writers; writer < self->writers + self->writer_count; writer++)
        if (writer->indexer && !apply_in_store(self, writer))
            leave_behind(self, writer, &self->failure);
    for (size_t i = 0; i < self->arrival_count; i++)
        record_finish(&self->arrivals[i].record);
    free(self->arrivals);
    free(self->bytes);
}

static void await_applier(struct direct_sink *self)
{
    task_join(self->applier);
    self->applier = NULL;
}

/* With a backlog, the relay reads and decodes the next batch while the stores work on this one. */
static bool deliver(struct sink *sink, const struct batch *batch, struct error *error)
{
    struct direct_sink *self = (struct direct_sink *)sink;
    struct arrival *arrivals = allocate(batch->count, sizeof *arrivals);
    struct batch own = *batch;

    own.bytes.data = memcpy(allocate(batch->bytes.length, 1), batch->bytes.data, batch->bytes.length);
    for (size_t i = 0; i < own.count; i++) {
        const struct outgoing *item = &own.items[i];

        arrivals[i] = (struct arrival){.stream = self->streams[item->stream].table, .lane = LANE_OF_SOURCE};
        wire_decode_parts(item->kind, own.first_version + (int64_t)i, batch_key(&own, item), batch_value(&own, item),
                          NULL, &arrivals[i].record);
        /* Refills go on without a build that is failing. When it is back, this tells it what it has missed. */
        if (arrivals[i].record.mark)
            arrivals[i].record.mark->link.previous = self->streams[item->stream].expected_version;
    }
    await_applier(self);
    self->arrivals = arrivals;
    self->arrival_count = own.count;
    self->bytes = own.bytes.data;
    if (own.purpose == BATCH_BACKLOG && open_writers(self) == self->writer_count) {
        self->applier = task_start(self->source->name, apply, self);
        return true;
    }
    apply(self);
    if (open_writers(self) > 0)
        return true;
    *error = self->failure;
    return false;
}

static enum sink_state state(struct sink *sink)
{
    const struct direct_sink *self = (struct direct_sink *)sink;
    enum sink_state found = SINK_WHOLE;

    if (self->applier) /* It may yet fail. */
        return SINK_PARTIAL;
    for (const struct store_writer *writer = self->writers; writer < self->writers + self->writer_count; writer++) {
        if (is_whole(writer))
            continue;
        if (clock_ms() >= writer->due && maintenance_reaches_store(writer->maintenance))
            return SINK_RECOVERED;
        if (found != SINK_FAILING)
            found = clock_ms() - writer->failing_since < SINK_GRACE_MS ? SINK_FAILING : SINK_PARTIAL;
    }
    return found;
}

static void detach(struct sink *sink)
{
    struct direct_sink *self = (struct direct_sink *)sink;

    await_applier(self);
    for (size_t i = 0; i < self->writer_count; i++) {
        stop_watching(&self->writers[i]);
        indexer_close(self->writers[i].indexer);
        self->writers[i].indexer = NULL;
    }
}

static void destroy(struct sink *sink)
{
    struct direct_sink *self = (struct direct_sink *)sink;

    for (size_t i = 0; i < self->writer_count; i++)
        free(self->writers[i].subject);
    free(self->writers);
    free(self);
}

struct sink *direct_sink_create(const struct config *config, const struct endpoint *source,
                                struct maintenance *const *maintenance, size_t store_count)
{
    struct direct_sink *self = allocate(1, sizeof *self);

    *self = (struct direct_sink){.sink = {check_pairing, find_mark, attach, deliver, state, detach, destroy},
                                 .config = config,
                                 .source = source,
                                 .writers = allocate(store_count, sizeof *self->writers),
                                 .writer_count = store_count};
    for (size_t i = 0; i < store_count; i++)
        self->writers[i] = (struct store_writer){
            .maintenance = maintenance[i],
            .subject = text_format("source %s to store %s", source->name, maintenance_store(maintenance[i])->name)};
    return &self->sink;
}
