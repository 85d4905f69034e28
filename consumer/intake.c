#include "consumer/intake.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/kafka/message.h"

enum {
    MOST_MESSAGES = 8192,
    MOST_BYTES = 4 << 20,
    /* Below these, a topic's settings would make an idle second or a little clock skew look like a danger. */
    SHORTEST_RETENTION_MS = 2000,
    SHORTEST_COMPACTION_LAG_MS = 5000,
};

bool intake_is_large(const struct intake *intake)
{
    return intake->count >= MOST_MESSAGES / 4 || intake->bytes >= MOST_BYTES / 4;
}

/* Compaction may have dropped a record from before an old mark, for the sake of a newer one that is still ahead. */
static void distrust_old_mark(struct arrival *arrival, const json_t *topic)
{
    int64_t safe_ms = greatest(kafka_topic_number(topic, "min.compaction.lag.ms"), SHORTEST_COMPACTION_LAG_MS);

    if (arrival->record.kind == RECORD_MARK && clock_wall_us() / 1000 - arrival->published_ms > safe_ms)
        json_object_del(arrival->record.body, "snapshot");
}

static int64_t horizon_of(const struct intake *intake, const char *name, const json_t *topic)
{
    if (intake->count && intake->arrivals[intake->count - 1].stream == name)
        return intake->arrivals[intake->count - 1].horizon_ms;
    return clock_wall_us() / 1000 - greatest(kafka_topic_number(topic, "delete.retention.ms"), SHORTEST_RETENTION_MS);
}

static void move_to_room(struct intake *intake, struct bytes *part)
{
    if (part->data)
        part->data = memcpy(intake->room + intake->bytes, part->data, part->length);
    intake->bytes += part->length;
}

/* Takes over the message. Copying it is cheaper than freeing its many blocks later, when they have left the cache. */
static bool add_message(struct intake *intake, struct member *member, rd_kafka_message_t *received, struct error *error)
{
    struct arrival *arrival = &intake->arrivals[intake->count];
    struct message message = kafka_message_view(received);
    void *entry = json_object_iter_at(member->topics, rd_kafka_topic_name(received->rkt));
    const char *name = json_object_iter_key(entry);
    const json_t *topic = json_object_iter_value(entry);

    *arrival = (struct arrival){.stream = name,
                                .partition = received->partition,
                                .offset = received->offset,
                                .published_ms = rd_kafka_message_timestamp(received, NULL),
                                .horizon_ms = horizon_of(intake, name, topic)};
    if (intake->bytes + message.key.length + message.value.length <= MOST_BYTES) {
        move_to_room(intake, &message.key);
        move_to_room(intake, &message.value);
    } else {
        intake->bytes = MOST_BYTES;
        intake->overflow = received;
    }
    bool is_decoded = entry && wire_decode(&message, &arrival->record, error);
    if (!intake->overflow)
        rd_kafka_message_destroy(received);
    if (!is_decoded) {
        intake->refused_topic = name;
        return !entry || error_wrap(error, "topic %s", name);
    }
    distrust_old_mark(arrival, topic);
    intake->count++;
    return true;
}

/* librdkafka mends a lost connection by itself. */
static bool take_event(struct member *member, rd_kafka_message_t *event, struct error *error)
{
    bool succeeded = true;

    if (event->err == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET)
        member->needs_seek = true;
    else if (is_topic_unknown(event->err))
        member->is_topic_gone = true;
    else if (event->err != RD_KAFKA_RESP_ERR__TRANSPORT && event->err != RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN)
        succeeded = kafka_failed(member->client, "consuming", rd_kafka_message_errstr(event), error);
    rd_kafka_message_destroy(event);
    return succeeded;
}

void intake_gather(struct intake *intake, struct member *member, int patience_ms)
{
    if (!intake->arrivals) {
        intake->arrivals = allocate(MOST_MESSAGES, sizeof *intake->arrivals);
        intake->room = reallocate(NULL, MOST_BYTES, 1);
    }
    while (intake->count < MOST_MESSAGES && intake->bytes < MOST_BYTES && !intake->has_failed && !member->needs_seek) {
        rd_kafka_message_t *message =
            rd_kafka_consumer_poll(kafka_handle(member->client), intake->count ? 0 : patience_ms);

        if (!message)
            break;
        intake->has_failed = !(message->err ? take_event(member, message, &intake->failure)
                                            : add_message(intake, member, message, &intake->failure));
    }
}

void intake_clear(struct intake *intake)
{
    for (size_t i = 0; i < intake->count; i++)
        record_finish(&intake->arrivals[i].record);
    if (intake->overflow)
        rd_kafka_message_destroy(intake->overflow);
    *intake = (struct intake){.arrivals = intake->arrivals, .room = intake->room};
}

void intake_finish(struct intake *intake)
{
    intake_clear(intake);
    free(intake->arrivals);
    free(intake->room);
    *intake = (struct intake){0};
}
