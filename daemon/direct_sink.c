#include "daemon/direct_sink.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/task.h"
#include "indexer/indexer.h"

enum {
    SHORTEST_REST_MS = 100,
    LONGEST_REST_MS = 60000,
    SETTLED_MS = 2000
};

struct outlet {
    struct steward *steward;
    struct indexer *indexer; /* NULL once the store has missed a delivery */
    struct retry retry;
    int64_t failing_since, due;
    char *subject;
};

struct direct_sink {
    struct sink sink;
    const char *source;
    const struct stream *streams;
    struct outlet *outlets;
    size_t outlet_count;

    /* While there is an applier, the outlets and these are its alone. */
    struct task *applier;
    struct arrival *arrivals;
    size_t arrival_count;
    char *bytes; /* which the arrivals borrow from */
    struct error failure;
};

static size_t open_outlets(const struct direct_sink *self)
{
    size_t count = 0;

    for (size_t i = 0; i < self->outlet_count; i++)
        count += self->outlets[i].indexer != NULL;
    return count;
}

/* Each attempt makes the others take the whole outbox again, so what keeps failing is tried less and less often. */
static void put_off(struct outlet *outlet, int64_t longest_ms)
{
    if (!outlet->failing_since)
        outlet->failing_since = clock_ms();
    outlet->due = clock_ms() + least(SHORTEST_REST_MS + (clock_ms() - outlet->failing_since) / 2, longest_ms);
}

/* One store's failure holds up no other. With one store it is the relay's own, to report and retry. */
static void leave_behind(const struct direct_sink *self, struct outlet *outlet, struct error *error)
{
    indexer_close(outlet->indexer);
    outlet->indexer = NULL;
    put_off(outlet, steward_sees_store(outlet->steward) ? LONGEST_REST_MS : SHORTEST_REST_MS);
    if (self->outlet_count > 1)
        retry_failed(&outlet->retry, outlet->subject, error);
    error_record_attempt(error, "store %s", steward_store(outlet->steward)->name);
}

static bool is_whole(const struct outlet *outlet)
{
    return outlet->indexer && indexer_count(outlet->indexer, true) == 0;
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
    for (struct outlet *outlet = self->outlets; outlet < self->outlets + self->outlet_count; outlet++) {
        if (steward_sees_store(outlet->steward))
            outlet->indexer = indexer_open(outlet->steward, INDEXER_DIRECT, error);
        else
            error_record(error, ERROR_SERVER, "it cannot be reached");
        if (!outlet->indexer)
            leave_behind(self, outlet, error);
        for (struct stream *stream = streams; outlet->indexer && stream < streams + count; stream++)
            indexer_versions(outlet->indexer, stream->table, self->source, &stream->lowest_version,
                             &stream->highest_version);
    }
    return open_outlets(self) > 0;
}

/* An index that fails is left behind in the same way, while the store's others go on. */
static bool apply_in_store(struct direct_sink *self, struct outlet *outlet)
{
    if (indexer_is_outdated(outlet->indexer) && !indexer_reload(outlet->indexer, &self->failure))
        return false;
    while (!indexer_apply(outlet->indexer, self->arrivals, self->arrival_count, &self->failure)) {
        if (!indexer_recover(outlet->indexer, &self->failure) || indexer_count(outlet->indexer, false) == 0)
            return false;
        put_off(outlet, LONGEST_REST_MS);
    }
    if (is_whole(outlet) && clock_ms() - outlet->due > SETTLED_MS) {
        retry_succeeded(&outlet->retry, outlet->subject);
        outlet->failing_since = 0;
    }
    return true;
}

static void apply(void *argument)
{
    struct direct_sink *self = argument;

    for (struct outlet *outlet = self->outlets; outlet < self->outlets + self->outlet_count; outlet++)
        if (outlet->indexer && !apply_in_store(self, outlet))
            leave_behind(self, outlet, &self->failure);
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

        arrivals[i] = (struct arrival){.stream = self->streams[item->stream].table, .partition = NO_PARTITION};
        wire_decode_parts(item->kind, own.first_version + (int64_t)i, batch_key(&own, item), batch_value(&own, item),
                          &arrivals[i].record);
    }
    await_applier(self);
    self->arrivals = arrivals;
    self->arrival_count = own.count;
    self->bytes = own.bytes.data;
    if (own.purpose == BATCH_OF_BACKLOG && open_outlets(self) == self->outlet_count) {
        self->applier = task_start(self->source, apply, self);
        return true;
    }
    apply(self);
    if (open_outlets(self) > 0)
        return true;
    *error = self->failure;
    return false;
}

static enum sink_state state(struct sink *sink)
{
    const struct direct_sink *self = (struct direct_sink *)sink;
    enum sink_state found = SINK_WHOLE;

    if (self->applier)
        return SINK_PARTIAL;
    for (const struct outlet *outlet = self->outlets; outlet < self->outlets + self->outlet_count; outlet++) {
        if (is_whole(outlet))
            continue;
        if (clock_ms() >= outlet->due && steward_sees_store(outlet->steward))
            return SINK_RECOVERED;
        found = SINK_PARTIAL;
    }
    return found;
}

static void detach(struct sink *sink)
{
    struct direct_sink *self = (struct direct_sink *)sink;

    await_applier(self);
    for (size_t i = 0; i < self->outlet_count; i++) {
        indexer_close(self->outlets[i].indexer);
        self->outlets[i].indexer = NULL;
    }
}

static void destroy(struct sink *sink)
{
    struct direct_sink *self = (struct direct_sink *)sink;

    for (size_t i = 0; i < self->outlet_count; i++)
        free(self->outlets[i].subject);
    free(self->outlets);
    free(self);
}

struct sink *direct_sink_create(const char *source, struct steward *const *stewards, size_t store_count)
{
    struct direct_sink *self = allocate(1, sizeof *self);

    *self = (struct direct_sink){.sink = {attach, deliver, state, detach, destroy},
                                 .source = source,
                                 .outlets = allocate(store_count, sizeof *self->outlets),
                                 .outlet_count = store_count};
    for (size_t i = 0; i < store_count; i++)
        self->outlets[i] =
            (struct outlet){.steward = stewards[i],
                            .subject = text_format("source %s to store %s", source, steward_store(stewards[i])->name)};
    return &self->sink;
}
