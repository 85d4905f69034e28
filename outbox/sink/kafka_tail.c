#include "outbox/sink/kafka_tail.h"

#include "common/clock.h"
#include "common/kafka/message.h"
#include "common/kafka/topics.h"
#include "common/task.h"

enum {
    FIRST_WINDOW = 16,
    LAST_MESSAGES = 256,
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
    if (wire_decode(&message, NULL, &record, &newer_format) && record.kind == RECORD_MARK)
        newest_mark_take_with_origin(mark, record.version, record.mark->lineage, record.mark->origin);
    record_finish(&record);
}

/* The offsets of a tail that are still to be read in this round, which looks further back than the last. */
struct window {
    struct tail *tail;
    rd_kafka_topic_t *topic;
    bool owns_topic, is_open;
    int64_t from, to;
};

struct search {
    struct kafka_client *client;
    rd_kafka_queue_t *queue;
    char *key;
    LIST_OF(struct window) windows;
    size_t open, last_met;
};

static void close_window(struct search *search, struct window *window)
{
    rd_kafka_consume_stop(window->topic, window->tail->partition);
    window->is_open = false;
    search->open--;
}

static rd_kafka_resp_err_t open_windows(struct search *search, int64_t size)
{
    each (window, search->windows) {
        const struct tail *tail = window->tail;

        if (tail->mark.version || window->from <= tail->low ||
            (!tail->is_thorough && tail->high - window->from >= LAST_MESSAGES))
            continue;
        window->to = window->from;
        window->from = greatest(window->to - size, tail->low);
        if (rd_kafka_consume_start_queue(window->topic, tail->partition, window->from, search->queue))
            return rd_kafka_last_error();
        window->is_open = true;
        search->open++;
    }
    return 0;
}

/* Messages come in runs, so it looks first where the last one belonged. */
static struct window *window_of(struct search *search, const rd_kafka_message_t *message)
{
    for (size_t tried = 0; tried < search->windows.count; tried++, search->last_met++) {
        struct window *window = &search->windows.items[search->last_met % search->windows.count];

        if (window->topic == message->rkt && window->tail->partition == message->partition)
            return window->is_open ? window : NULL;
    }
    return NULL;
}

static rd_kafka_resp_err_t read_windows(struct search *search)
{
    rd_kafka_resp_err_t code = 0;

    for (int64_t heard_at = clock_ms(); search->open && !code;) {
        rd_kafka_message_t *message = rd_kafka_consume_queue(search->queue, 100);
        struct window *window = message ? window_of(search, message) : NULL;

        task_keep_alive();
        if (!window && (stop_requested() || clock_ms() - heard_at > GIVE_UP_MS))
            code = RD_KAFKA_RESP_ERR__TIMED_OUT;
        if (window) {
            heard_at = clock_ms();
            if (!message->err)
                note_mark(message, bytes_of(search->key), &window->tail->mark);
            else if (message->err != RD_KAFKA_RESP_ERR__PARTITION_EOF)
                code = message->err;
            if (message->offset + !message->err >= window->to)
                close_window(search, window);
        }
        if (message)
            rd_kafka_message_destroy(message);
    }
    return code;
}

static void search_finish(struct search *search)
{
    each (window, search->windows)
        if (window->is_open)
            close_window(search, window);
    rd_kafka_queue_destroy(search->queue);
    each (window, search->windows)
        if (window->owns_topic && window->topic)
            rd_kafka_topic_destroy(window->topic);
    free(search->windows.items);
    free(search->key);
}

bool kafka_tail_marks(struct kafka_client *client, const char *source, struct tails tails, struct error *error)
{
    __attribute__((cleanup(search_finish))) struct search search = {client, rd_kafka_queue_new(kafka_handle(client)),
                                                                    .key = mark_key(source)};
    rd_kafka_resp_err_t code = 0;
    rd_kafka_topic_t *topic = NULL;

    each (tail, tails) {
        bool is_new_topic = tail == tails.items || !text_equal(tail[-1].topic, tail->topic);

        topic = is_new_topic ? kafka_open_topic(client, tail->topic, error) : topic;
        if (!topic)
            return false;
        tail->mark = (struct newest_mark){0};
        list_add(search.windows, (struct window){tail, topic, is_new_topic, .from = tail->high});
    }
    for (int64_t size = FIRST_WINDOW; !code; size *= 16) {
        code = open_windows(&search, size);
        if (!search.open)
            break;
        code = code ? code : read_windows(&search);
    }
    each (window, search.windows)
        if (code && window->is_open)
            return kafka_failed(client, window->tail->topic, rd_kafka_err2str(code), error);
    return !code || kafka_failed(client, "reading the last marks", rd_kafka_err2str(code), error);
}

bool find_mark_in_topics(void *context, const char *source, struct newest_mark *newest, struct error *error)
{
    const struct watched_topics *topics = context;
    AUTO_JSON json_t *existing = kafka_list_topics(topics->client, error);
    AUTO_FREE struct tail *room = allocate(topics->names.count, sizeof *room);
    struct tails tails = {room, 0};

    each_name (name, topics->names) {
        struct tail tail = {name, .partition = 0, .is_thorough = true}; /* Partition 0 gets every mark. */

        if (!json_object_get(existing, name))
            continue;
        rd_kafka_resp_err_t code = rd_kafka_query_watermark_offsets(kafka_handle(topics->client), name, tail.partition,
                                                                    &tail.low, &tail.high, KAFKA_TIMEOUT_MS);
        if (code)
            return kafka_failed(topics->client, name, rd_kafka_err2str(code), error);
        tail.low = greatest(tail.low, tail.high - WATCHED_MESSAGES);
        tails.items[tails.count++] = tail;
    }
    if (!existing || !kafka_tail_marks(topics->client, source, tails, error))
        return false;
    each (tail, tails)
        newest_mark_take_with_origin(newest, tail->mark.version, tail->mark.lineage, tail->mark.origin);
    return true;
}
