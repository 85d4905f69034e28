#include "outbox/sink/kafka_sink.h"

#include "common/clock.h"
#include "common/kafka/message.h"
#include "common/kafka/properties.h"
#include "common/kafka/topics.h"
#include "common/log.h"
#include "common/task.h"
#include "outbox/sink/kafka_tail.h"
#include "outbox/sink/quota.h"

enum {
    PRODUCER_BATCH_BYTES = 512 << 10,
    MARKERS_MS = 3,
    ABORT_MS = 1000,
    RECORD_OVERHEAD_BYTES = 64, /* about what headers and framing add */
};

struct partition_writer {
    struct mark_link link; /* of the next mark */
    int64_t end_offset;    /* when it was last seen */
};

struct topic_writer {
    rd_kafka_topic_t *topic;
    struct partition_writer *partitions;
};

struct kafka_sink {
    struct sink sink;
    const struct kafka_config *kafka;
    const struct endpoint *source;
    bool is_paired, has_seen_other_sink;
    struct quota quota;

    struct kafka_client *uncommitted; /* from find_mark() until attach() has ended */

    struct kafka_client *producer;
    struct stream *streams;
    struct topic_writer *writers;
    size_t count;
    const char *failure; /* of a message's delivery */
    bool is_in_transaction;
    size_t uncommitted_bytes;
    int64_t committed_at;
};

static void on_delivery(rd_kafka_t *handle, const rd_kafka_message_t *message, void *opaque)
{
    struct kafka_sink *self = kafka_owner(opaque);
    struct partition_writer *writer = message->_private;

    (void)handle;
    if (message->err) {
        self->failure = self->failure ? self->failure : rd_kafka_err2str(message->err);
    } else if (message->offset >= 0) {
        if (message->offset < writer->end_offset)
            self->failure = "a topic's offsets went back, so it has lost records";
        writer->end_offset = message->offset + 1;
    }
}

static void on_throttle(rd_kafka_t *handle, const char *broker, int32_t broker_id, int throttle_ms, void *opaque)
{
    struct kafka_sink *self = kafka_owner(opaque);

    (void)handle;
    (void)broker_id;
    if (throttle_ms > 0 && quota_part_bytes(&self->quota, clock_ms()) == SIZE_MAX)
        log_info("Kafka", "broker %s throttles source %s, which goes on at the quota's rate", broker,
                 self->source->name);
    quota_note_throttle(&self->quota, throttle_ms, clock_ms());
}

static bool transaction_step(struct kafka_sink *self, const char *attempt, rd_kafka_error_t *fault, struct error *error)
{
    if (!fault)
        return true;
    kafka_failed(self->producer, attempt, rd_kafka_error_string(fault), error);
    rd_kafka_error_destroy(fault);
    return false;
}

/* Makes the topics that are gone, and learns the limits of all. */
static bool prepare_topics(struct kafka_sink *self, struct kafka_client *client, struct error *error)
{
    AUTO_NAMES struct names names = {0};
    AUTO_TOPICS struct topic_descriptions found = {0};

    for (const struct stream *stream = self->streams; stream < self->streams + self->count; stream++) {
        if (!stream->topic) {
            error_record(error, ERROR_USAGE, "table %s was applied with no broker", stream->table);
            return error_remedy(error, "Run `outdex apply` with this file");
        }
        names_include(&names, stream->topic);
    }
    if (!kafka_describe_topics(client, names, &found, error))
        return false;
    for (struct stream *stream = self->streams; stream < self->streams + self->count; stream++) {
        const struct topic_description *topic = topic_descriptions_find(found, stream->topic);

        if (!topic) {
            log_warning("Kafka", "topic %s is gone; making it again", stream->topic);
            if (kafka_create_topics(client, (struct names){(const char *[]){stream->topic}, 1}, stream->partitions,
                                    error))
                error_record(error, ERROR_SERVER, "topic %s had to be made again", stream->topic);
            return false;
        }
        if (!kafka_check_compacted(topic, error))
            return false;
        if (topic->partitions < stream->partitions) {
            error_record(error, ERROR_USAGE, "topic %s has fewer than its %d partitions", stream->topic,
                         stream->partitions);
            return error_remedy(error, "Add the partitions, or delete the topic and let outdex make it again");
        }
        stream->most_bytes = kafka_most_record_bytes(topic, self->kafka);
    }
    return true;
}

static bool start_producer(struct kafka_sink *self, struct error *error)
{
    int64_t batch_bytes = kafka_property_number(self->kafka, "batch.size", PRODUCER_BATCH_BYTES);

    for (size_t i = 0; i < self->count; i++)
        batch_bytes = least(batch_bytes, (int64_t)self->streams[i].most_bytes);

    AUTO_FREE char *id = kafka_transactional_id(self->kafka->prefix, self->source->name);
    AUTO_FREE char *batch_size = text_format("%" PRId64, batch_bytes);
    AUTO_FREE char *message_size = text_format("%d", 2 * WIRE_MOST_BYTES);
    /* Uncommitted reads are for the end offsets, which must include other relays' open transactions. */
    const char *const settings[] = {"transactional.id",
                                    id,
                                    "transaction.timeout.ms",
                                    "10000",
                                    "batch.size",
                                    batch_size,
                                    "message.max.bytes",
                                    message_size,
                                    "linger.ms",
                                    "20",
                                    "isolation.level",
                                    "read_uncommitted",
                                    "queue.buffering.max.messages",
                                    "10000000",
                                    NULL};
    rd_kafka_conf_t *conf = rd_kafka_conf_new();

    rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);
    rd_kafka_conf_set_throttle_cb(conf, on_throttle);
    self->producer = kafka_client_create(RD_KAFKA_PRODUCER, conf, self->kafka, settings, self, error);
    if (!self->producer)
        return false;
    for (size_t i = 0; i < self->count; i++) {
        self->writers[i].partitions = allocate((size_t)self->streams[i].partitions, sizeof(struct partition_writer));
        self->writers[i].topic = kafka_open_topic(self->producer, self->streams[i].topic, error);
        if (!self->writers[i].topic)
            return false;
    }
    return transaction_step(self, "fencing earlier relays",
                            rd_kafka_init_transactions(kafka_handle(self->producer), KAFKA_TIMEOUT_MS), error);
}

static bool find_ends(struct kafka_sink *self, struct tails *tails, struct error *error)
{
    for (size_t i = 0; i < self->count; i++) {
        self->streams[i].oldest_record = INT64_MAX;
        for (int32_t partition = 0; partition < self->streams[i].partitions; partition++) {
            struct tail *tail = list_add(*tails, (struct tail){self->streams[i].topic, partition,
                                                               .is_thorough = self->streams[i].expected_version > 0});
            rd_kafka_resp_err_t code = rd_kafka_query_watermark_offsets(
                kafka_handle(self->producer), tail->topic, partition, &tail->low, &tail->high, KAFKA_TIMEOUT_MS);

            task_keep_alive();
            if (code)
                return kafka_failed(self->producer, tail->topic, rd_kafka_err2str(code), error);
            self->writers[i].partitions[partition].end_offset = tail->high;
            if (tail->high > tail->low)
                self->streams[i].oldest_record = 0;
        }
    }
    return true;
}

/* The committed marks show what the topics are sure to keep. Workers may also have read uncommitted ones, so new
 * versions must start above those. */
static bool find_last_versions(struct kafka_sink *self, struct kafka_client *committed, struct tails tails,
                               struct error *error)
{
    const struct tail *tail = tails.items;

    if (!tail) /* There are no tables. */
        return true;
    /* A partition that has lost a transaction's marker holds committed reads up until that producer's next commit,
     * which may be ours. An aborted mark could then hide a loss from us, but not from the links between marks. */
    if (!kafka_tail_marks(committed, self->source->name, tails, error) &&
        !kafka_tail_marks(self->uncommitted, self->source->name, tails, error))
        return false;
    for (size_t i = 0; i < self->count; i++) {
        struct stream *stream = &self->streams[i];
        struct tail first = *tail;

        stream->lowest_version = INT64_MAX;
        for (int32_t partition = 0; partition < stream->partitions; partition++, tail++) {
            stream->lowest_version = least(stream->lowest_version, tail->mark.version);
            stream->highest_version = greatest(stream->highest_version, tail->mark.version);
        }
        tails.items[i] = first; /* Partition 0 gets every mark. */
        tails.items[i].is_thorough = false;
    }
    if (!kafka_tail_marks(self->uncommitted, self->source->name, (struct tails){tails.items, self->count}, error))
        return false;
    for (size_t i = 0; i < self->count; i++)
        self->streams[i].highest_version = greatest(self->streams[i].highest_version, tails.items[i].mark.version);
    return true;
}

/* A file that has the live source and another Kafka cluster would take the source away from the live topics. */
static bool check_pairing(struct sink *sink, struct error *error)
{
    struct kafka_sink *self = (struct kafka_sink *)sink;
    enum sighting verdict = SAW_NO_SIGN;

    if (self->is_paired)
        return true;
    AUTO_PG struct pg *pg = schema_open(ROLE_SOURCE, self->source, "check", error);
    AUTO_JSON json_t *applied =
        pg ? pg_json(pg, error, "select json_agg((spec).topic) from outdex.tables where (spec).topic is not null")
           : NULL;
    AUTO_KAFKA struct kafka_client *client = applied ? kafka_tail_client(self->kafka, "read_uncommitted", error) : NULL;
    AUTO_NAMES struct names names = names_decode(applied);
    struct pairing pairing = {pg, self->source->name, .find_mark = find_mark_in_topics,
                              .sink = &(struct watched_topics){client, names}};
    struct watch watch = watch_for_other_sink(&pairing);

    watch.is_suspect = self->has_seen_other_sink;
    watch.silence_ms = WATCH_LONG_MS;
    if (!client || !watch_run(watch, &verdict, error))
        return false;
    self->is_paired = verdict != SAW_OTHER_AT_WORK;
    if (self->is_paired)
        return true;
    self->has_seen_other_sink = true;
    error_record(error, ERROR_USAGE, "it is being relayed to another Kafka cluster than this file's");
    return error_remedy(error, "Give this file a copy of the source, or the brokers that the other daemons have");
}

static bool find_mark(struct sink *sink, const struct stream *streams, size_t count, struct newest_mark *newest,
                      struct error *error)
{
    struct kafka_sink *self = (struct kafka_sink *)sink;
    AUTO_NAMES struct names names = {0};

    for (size_t i = 0; i < count; i++)
        list_add(names, streams[i].topic);
    if (!self->uncommitted)
        self->uncommitted = kafka_tail_client(self->kafka, "read_uncommitted", error);
    return self->uncommitted &&
           find_mark_in_topics(&(struct watched_topics){self->uncommitted, names}, self->source->name, newest, error);
}

static bool attach(struct sink *sink, struct stream *streams, size_t count, struct error *error)
{
    struct kafka_sink *self = (struct kafka_sink *)sink;
    AUTO_KAFKA struct kafka_client *committed = kafka_tail_client(self->kafka, "read_committed", error);

    self->streams = streams;
    self->count = count;
    self->writers = allocate(count, sizeof *self->writers);
    if (!committed || !prepare_topics(self, committed, error) || !start_producer(self, error))
        return false;
    struct tails tails = {0};
    bool succeeded = find_ends(self, &tails, error) && find_last_versions(self, committed, tails, error);

    free(tails.items);
    kafka_client_destroy(self->uncommitted);
    self->uncommitted = NULL;
    return succeeded;
}

static void produce(struct kafka_sink *self, const struct batch *batch, const struct outgoing *item, int32_t partition)
{
    struct partition_writer *writer = &self->writers[item->stream].partitions[partition];
    struct bytes key = batch_key(batch, item), value = batch_value(batch, item);
    int64_t version = item->has_obsolete_key ? WIRE_OBSOLETE_VERSION : batch->first_version + (item - batch->items);
    rd_kafka_headers_t *headers = kafka_message_headers(item->kind, version);
    AUTO_BUFFER struct buffer mark = {0};

    if (item->kind == RECORD_MARK) {
        /* Our first mark follows the last that is known to have been acknowledged. Later changes are sent again. */
        if (!writer->link.previous)
            writer->link.previous = self->streams[item->stream].expected_version;
        mark_write_linked(&mark, value, writer->link);
        value = buffer_bytes(&mark);
        writer->link = (struct mark_link){.previous = version};
    } else if (!item->has_obsolete_key) {
        writer->link.records++;
        self->streams[item->stream].oldest_record = least(self->streams[item->stream].oldest_record, version);
    }
    self->uncommitted_bytes += key.length + value.length + RECORD_OVERHEAD_BYTES;
    /* Only a mark is copied: the batch outlives the flush, or the producer. */
    rd_kafka_resp_err_t code =
        rd_kafka_producev(kafka_handle(self->producer), RD_KAFKA_V_RKT(self->writers[item->stream].topic),
                          RD_KAFKA_V_PARTITION(partition), RD_KAFKA_V_MSGFLAGS(mark.data ? RD_KAFKA_MSG_F_COPY : 0),
                          RD_KAFKA_V_KEY(key.data, key.length), RD_KAFKA_V_VALUE((void *)value.data, value.length),
                          RD_KAFKA_V_HEADERS(headers), RD_KAFKA_V_OPAQUE(writer), RD_KAFKA_V_END);

    if (code) {
        rd_kafka_headers_destroy(headers);
        self->failure = rd_kafka_err2str(code);
    }
}

static bool gets_mark(const struct topic_writer *writer, const struct outgoing *mark, int32_t partition)
{
    return mark->everywhere || partition == 0 || writer->partitions[partition].link.records;
}

static void route(struct kafka_sink *self, const struct batch *batch, const struct outgoing *item)
{
    const struct topic_writer *writer = &self->writers[item->stream];
    int32_t partitions = self->streams[item->stream].partitions, copies = 0;

    if (item->kind != RECORD_MARK) {
        produce(self, batch, item,
                item->partition >= 0 ? item->partition : kafka_partition_of(batch_key(batch, item), partitions));
        return;
    }
    for (int32_t partition = 0; partition < partitions; partition++)
        copies += gets_mark(writer, item, partition);
    for (int32_t partition = 0; partition < partitions; partition++)
        if (gets_mark(writer, item, partition)) {
            writer->partitions[partition].link.copies = copies;
            produce(self, batch, item, partition);
        }
}

static bool flush(struct kafka_sink *self, struct error *error)
{
    rd_kafka_resp_err_t code = rd_kafka_flush(kafka_handle(self->producer), KAFKA_TIMEOUT_MS);

    return (!code && !self->failure) ||
           kafka_failed(self->producer, "publishing", self->failure ? self->failure : rd_kafka_err2str(code), error);
}

/* The broker refuses a new transaction while it writes the last one's markers, and librdkafka then waits 20 ms. */
static bool begin(struct kafka_sink *self, struct error *error)
{
    if (self->is_in_transaction)
        return true;
    task_sleep(greatest(self->committed_at + MARKERS_MS, self->quota.paused_until) - clock_ms());
    self->uncommitted_bytes = 0;
    self->is_in_transaction = true;
    return transaction_step(self, "beginning a transaction", rd_kafka_begin_transaction(kafka_handle(self->producer)),
                            error);
}

static bool commit(struct kafka_sink *self, struct error *error)
{
    rd_kafka_error_t *fault = rd_kafka_commit_transaction(kafka_handle(self->producer), KAFKA_TIMEOUT_MS);

    self->is_in_transaction = false;
    self->committed_at = clock_ms();
    return transaction_step(self, "committing", fault, error);
}

/* Transactions are for fencing. Workers in service read a batch before its commit, which is safe: if that never comes,
 * the changes are still in the outbox, and will be published again with higher versions. */
static bool deliver(struct sink *sink, const struct batch *batch, struct error *error)
{
    struct kafka_sink *self = (struct kafka_sink *)sink;

    if (!begin(self, error))
        return false;
    size_t part_bytes = quota_part_bytes(&self->quota, clock_ms());
    for (size_t i = 0; i < batch->count && !self->failure; i++) {
        /* A mark that covers a snapshot must never arrive without the records before it. */
        bool ends_records = i && batch->items[i].kind == RECORD_MARK && batch->items[i - 1].kind != RECORD_MARK;

        if (ends_records && batch->purpose == BATCH_DURABLE && !flush(self, error))
            return false;
        if (self->uncommitted_bytes >= part_bytes) {
            if (!flush(self, error) || !commit(self, error) || !begin(self, error))
                return false;
            part_bytes = quota_part_bytes(&self->quota, clock_ms());
        }
        route(self, batch, &batch->items[i]);
    }
    if (!flush(self, error))
        return false;
    return (batch->purpose != BATCH_DURABLE && self->quota.paused_until <= clock_ms()) || commit(self, error);
}

static enum sink_state state(struct sink *sink)
{
    (void)sink;
    return SINK_WHOLE;
}

static void detach(struct sink *sink)
{
    struct kafka_sink *self = (struct kafka_sink *)sink;

    /* If this fails, the next producer or the broker's timeout does it. Until then builds cannot read past it. */
    if (self->is_in_transaction)
        rd_kafka_error_destroy(rd_kafka_abort_transaction(kafka_handle(self->producer), ABORT_MS));
    for (size_t i = 0; i < self->count; i++) {
        if (self->writers[i].topic)
            rd_kafka_topic_destroy(self->writers[i].topic);
        free(self->writers[i].partitions);
    }
    kafka_client_destroy(self->producer);
    kafka_client_destroy(self->uncommitted);
    free(self->writers);
    *self =
        (struct kafka_sink){self->sink, self->kafka, self->source, .is_paired = self->is_paired, .quota = self->quota};
}

static void destroy(struct sink *sink)
{
    free(sink);
}

struct sink *kafka_sink_create(const struct kafka_config *kafka, const struct endpoint *source)
{
    struct kafka_sink *self = allocate(1, sizeof *self);

    *self = (struct kafka_sink){
        .sink = {check_pairing, find_mark, attach, deliver, state, detach, destroy}, .kafka = kafka, .source = source};
    return &self->sink;
}
