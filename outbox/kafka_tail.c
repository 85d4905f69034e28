#include "outbox/kafka_tail.h"

#include "common/clock.h"
#include "common/kafka/message.h"
#include "common/kafka/topics.h"
#include "common/task.h"

enum {
    FIRST_WINDOW = 256,
    WATCHED_MESSAGES = 150000,         /* a relay that is at work has a mark among so many */
    GIVE_UP_MS = 3 * KAFKA_TIMEOUT_MS, /* another relay's dead transaction has to time out */
};

struct kafka_client *kafka_tail_client(const struct kafka_config *kafka, const char *isolation, struct error *error)
{
    const char *const settings[] = {"isolation.level",
                                    isolation,
                                    "enable.partition.eof",
                                    "true",
                                    "enable.auto.commit",
                                    "false",
                                    "auto.offset.reset",
                                    "error",
                                    "fetch.wait.max.ms",
                                    "1",
                                    "queued.max.messages.kbytes",
                                    "8192",
                                    NULL};

    return kafka_client_create(RD_KAFKA_CONSUMER, rd_kafka_conf_new(), kafka, settings, NULL, error);
}

static void note_mark(const rd_kafka_message_t *received, struct bytes key, struct newest_mark *mark)
{
    struct message message = kafka_message_view(received);
    struct record record;
    struct error newer_format;

    if (!bytes_equal(message.key, key))
        return;
    if (wire_decode(&message, &record, &newer_format) && record.kind == RECORD_MARK)
        newest_mark_take(mark, record.version, record.mark->lineage);
    record_finish(&record);
}

static bool search(struct kafka_client *client, rd_kafka_topic_t *topic, const struct tail *tail, int64_t from,
                   int64_t to, struct newest_mark *mark, struct error *error)
{
    AUTO_FREE char *key = mark_key(tail->source);
    rd_kafka_resp_err_t code = rd_kafka_consume_start(topic, tail->partition, from) ? rd_kafka_last_error() : 0;
    int64_t heard_at = clock_ms();

    while (from < to && !code) {
        rd_kafka_message_t *message = rd_kafka_consume(topic, tail->partition, 100);

        task_pulse();
        if (!message) {
            if (stop_requested() || clock_ms() - heard_at > GIVE_UP_MS)
                code = RD_KAFKA_RESP_ERR__TIMED_OUT;
            continue;
        }
        heard_at = clock_ms();
        from = message->offset + !message->err;
        if (!message->err)
            note_mark(message, bytes_of(key), mark);
        else if (message->err != RD_KAFKA_RESP_ERR__PARTITION_EOF)
            code = message->err;
        rd_kafka_message_destroy(message);
    }
    rd_kafka_consume_stop(topic, tail->partition);
    return !code || kafka_failed(client, tail->topic, rd_kafka_err2str(code), error);
}

bool kafka_tail_mark(struct kafka_client *client, const struct tail *tail, struct newest_mark *mark,
                     struct error *error)
{
    rd_kafka_topic_t *topic = kafka_open_topic(client, tail->topic, error);
    bool succeeded = topic != NULL;
    int64_t to = tail->high;

    *mark = (struct newest_mark){0};
    for (int64_t window = FIRST_WINDOW; succeeded && !mark->version && to > tail->low; window *= 8) {
        int64_t from = greatest(to - window, tail->low);

        succeeded = search(client, topic, tail, from, to, mark, error);
        to = tail->is_thorough ? from : tail->low;
    }
    if (topic)
        rd_kafka_topic_destroy(topic);
    return succeeded;
}

bool find_mark_in_topics(void *stage, const char *source, struct newest_mark *newest, struct error *error)
{
    const struct watched_topics *topics = stage;
    AUTO_JSON json_t *existing = kafka_list_topics(topics->client, error);

    each_name (name, topics->names) {
        struct tail tail = {name, source, .partition = 0, .is_thorough = true}; /* Partition 0 gets every mark. */
        struct newest_mark mark;

        if (!json_object_get(existing, name))
            continue;
        rd_kafka_resp_err_t code = rd_kafka_query_watermark_offsets(kafka_handle(topics->client), name, tail.partition,
                                                                    &tail.low, &tail.high, KAFKA_TIMEOUT_MS);
        if (code)
            return kafka_failed(topics->client, name, rd_kafka_err2str(code), error);
        tail.low = greatest(tail.low, tail.high - WATCHED_MESSAGES);
        if (!kafka_tail_mark(topics->client, &tail, &mark, error))
            return false;
        newest_mark_take(newest, mark.version, mark.lineage);
    }
    return existing != NULL;
}
