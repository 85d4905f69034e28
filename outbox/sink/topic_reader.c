#include "outbox/sink/topic_reader.h"

#include "common/clock.h"
#include "common/kafka/message.h"
#include "common/task.h"
#include "outbox/sink/kafka_tail.h"

enum {
    GIVE_UP_MS = 3 * KAFKA_TIMEOUT_MS, /* a dead relay's transaction has to time out */
};

struct read_partition {
    int64_t end;
    bool is_open;
};

struct topic_reader {
    /* A client that reads only what is committed is told that a partition ends at its oldest open transaction. */
    struct kafka_client *committed, *uncommitted;
    rd_kafka_topic_t *topic;
    rd_kafka_queue_t *queue;
    LIST_OF(struct read_partition) partitions;
    size_t open;
    int64_t silent_since; /* on clock_ms; 0 if the last call had a message */

    rd_kafka_message_t *received;
    struct topic_message message;
};

struct topic_reader *topic_reader_create(const struct kafka_config *kafka, struct error *error)
{
    struct topic_reader *reader = allocate(1, sizeof *reader);

    reader->committed = kafka_tail_client(kafka, "read_committed", error);
    reader->uncommitted = reader->committed ? kafka_tail_client(kafka, "read_uncommitted", error) : NULL;
    if (reader->uncommitted)
        return reader;
    topic_reader_destroy(reader);
    return NULL;
}

static void drop_message(struct topic_reader *reader)
{
    record_finish(&reader->message.record);
    if (reader->received)
        rd_kafka_message_destroy(reader->received);
    reader->received = NULL;
}

void topic_reader_skip(struct topic_reader *reader, int32_t partition)
{
    if (!reader->partitions.items[partition].is_open)
        return;
    rd_kafka_consume_stop(reader->topic, partition);
    reader->partitions.items[partition].is_open = false;
    reader->open--;
}

static void end_reading(struct topic_reader *reader)
{
    drop_message(reader);
    for (size_t partition = 0; partition < reader->partitions.count; partition++)
        topic_reader_skip(reader, (int32_t)partition);
    if (reader->queue)
        rd_kafka_queue_destroy(reader->queue);
    if (reader->topic)
        rd_kafka_topic_destroy(reader->topic);
    free(reader->partitions.items);
    *reader = (struct topic_reader){.committed = reader->committed, .uncommitted = reader->uncommitted};
}

void topic_reader_destroy(struct topic_reader *reader)
{
    if (!reader)
        return;
    end_reading(reader);
    kafka_client_destroy(reader->committed);
    kafka_client_destroy(reader->uncommitted);
    free(reader);
}

static bool find_offsets(struct topic_reader *reader, const char *topic, int32_t partition, int64_t *first,
                         int64_t *end, struct error *error)
{
    rd_kafka_resp_err_t code = rd_kafka_query_watermark_offsets(kafka_handle(reader->uncommitted), topic, partition,
                                                                first, end, KAFKA_TIMEOUT_MS);

    task_keep_alive();
    return !code || kafka_failed(reader->uncommitted, topic, rd_kafka_err2str(code), error);
}

bool topic_reader_find_end(struct topic_reader *reader, const char *topic, int32_t partition, int64_t *end,
                           struct error *error)
{
    return find_offsets(reader, topic, partition, &(int64_t){0}, end, error);
}

bool topic_reader_begin(struct topic_reader *reader, const char *topic, int32_t partitions, const int64_t *from,
                        struct error *error)
{
    end_reading(reader);
    reader->topic = kafka_open_topic(reader->committed, topic, error);
    if (!reader->topic)
        return false;
    reader->queue = rd_kafka_queue_new(kafka_handle(reader->committed));
    for (int32_t number = 0; number < partitions; number++) {
        struct read_partition *partition = list_add(reader->partitions, (struct read_partition){0});
        int64_t first = 0;

        if (!find_offsets(reader, topic, number, &first, &partition->end, error))
            return false;
        first = greatest(first, from ? from[number] : 0);
        if (first >= partition->end)
            continue;
        if (rd_kafka_consume_start_queue(reader->topic, number, first, reader->queue))
            return kafka_failed(reader->committed, topic, rd_kafka_err2str(rd_kafka_last_error()), error);
        partition->is_open = true;
        reader->open++;
    }
    return true;
}

static bool fail(const struct topic_reader *reader, rd_kafka_resp_err_t code, struct error *error)
{
    return kafka_failed(reader->committed, rd_kafka_topic_name(reader->topic), rd_kafka_err2str(code), error);
}

bool topic_reader_next(struct topic_reader *reader, int wait_ms, const struct topic_message **message,
                       struct error *error)
{
    drop_message(reader);
    *message = NULL;
    reader->received = reader->open ? rd_kafka_consume_queue(reader->queue, wait_ms) : NULL;

    const rd_kafka_message_t *received = reader->received;
    if (!received) {
        reader->silent_since = reader->silent_since ? reader->silent_since : clock_ms();
        return !reader->open || clock_ms() - reader->silent_since < GIVE_UP_MS ||
               fail(reader, RD_KAFKA_RESP_ERR__TIMED_OUT, error);
    }
    reader->silent_since = 0;
    if (received->err && received->err != RD_KAFKA_RESP_ERR__PARTITION_EOF)
        return fail(reader, received->err, error);

    const struct read_partition *partition = &reader->partitions.items[received->partition];
    bool is_wanted = partition->is_open && !received->err && received->offset < partition->end;
    if (received->offset + !received->err >= partition->end)
        topic_reader_skip(reader, received->partition);
    if (!is_wanted)
        return true;

    struct message view = kafka_message_view(received);
    reader->message = (struct topic_message){.partition = received->partition, .offset = received->offset};
    *message = &reader->message;
    return wire_decode(&view, NULL, &reader->message.record, error);
}

bool topic_reader_is_done(const struct topic_reader *reader)
{
    return reader->open == 0;
}
