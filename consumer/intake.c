#include "consumer/intake.h"

#include "common/clock.h"
#include "common/kafka/message.h"

enum {
    MOST_MESSAGES = 8192,
    MOST_BYTES = 4 << 20,
    FIELD_ROOM_BYTES = 4 << 20,
    REST_OF_DELIVERY_MS = 10,
};

bool intake_is_large(const struct intake *intake)
{
    return intake->count >= MOST_MESSAGES / 4 || intake->bytes >= MOST_BYTES / 4;
}

static void move_to_room(struct intake *intake, struct bytes *part)
{
    if (part->data)
        part->data = memcpy(intake->room + intake->bytes, part->data, part->length);
    intake->bytes += part->length;
}

static void note_mark(struct member *member, const struct topic_description *topic, const struct record *record)
{
    if (record->version > member->awaited.version) {
        member->awaited.version = record->version;
        member->awaited.copies = member_reads_whole(member, topic) ? record->mark->link.copies : 0;
    }
    /* Once a delivery is whole, any mark may begin the next. Another source's versions may be lower. */
    if (record->version == member->awaited.version && member->awaited.copies > 0 && --member->awaited.copies == 0)
        member->awaited.version = 0;
}

/* Takes over the message. Its bytes are copied and it is freed at once, because freeing it later, when its many blocks
 * have left the CPU's cache, costs more than the copy. */
static bool add_message(struct intake *intake, struct member *member, rd_kafka_message_t *received, struct error *error)
{
    struct arrival *arrival = &intake->arrivals[intake->count];
    struct message message = kafka_message_view(received);
    struct kafka_origin *origin = &intake->origins[intake->count];
    const char *name = rd_kafka_topic_name(received->rkt);
    const struct topic_description *topic = intake->count && text_equal(origin[-1].topic->name, name)
                                                ? origin[-1].topic
                                                : topic_descriptions_find(member->topics, name);

    if (!topic) { /* It was fetched before the subscription changed. */
        rd_kafka_message_destroy(received);
        return true;
    }
    *origin =
        kafka_origin_of(topic, received->offset, rd_kafka_message_timestamp(received, NULL), clock_wall_us() / 1000);
    *arrival = (struct arrival){.stream = topic->name, .lane = received->partition, .origin = &origin->origin};
    if (intake->bytes + message.key.length + message.value.length <= MOST_BYTES) {
        move_to_room(intake, &message.key);
        move_to_room(intake, &message.value);
    } else {
        intake->bytes = MOST_BYTES;
        intake->overflow = received;
    }
    bool is_decoded = wire_decode(&message, &intake->field_room, &arrival->record, error);
    if (!intake->overflow)
        rd_kafka_message_destroy(received);
    if (!is_decoded) {
        intake->refused_topic = topic->name;
        return error_wrap(error, "topic %s", topic->name);
    }
    /* Compaction may have removed a row's record from before an old mark, because a newer record of that row comes
     * after the mark. The build then lacks that row for now, so the mark must not count as covering its snapshot. */
    if (arrival->record.mark && kafka_origin_may_be_compacted(origin))
        arrival->record.mark->snapshot = NULL;
    if (arrival->record.mark)
        note_mark(member, topic, &arrival->record);
    intake->count++;
    return true;
}

/* A lost connection is no failure, since librdkafka connects again by itself. */
static bool take_event(struct member *member, rd_kafka_message_t *event, struct error *error)
{
    bool succeeded = true;

    if (event->err == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET)
        member_distrust_offsets(member);
    else if (is_topic_unknown(event->err))
        member->is_topic_gone = true;
    else if (event->err != RD_KAFKA_RESP_ERR__TRANSPORT && event->err != RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN)
        succeeded = kafka_failed(member->client, "consuming", rd_kafka_message_errstr(event), error);
    rd_kafka_message_destroy(event);
    return succeeded;
}

void intake_gather(struct intake *intake, struct member *member, int wait_ms)
{
    if (!intake->arrivals) {
        intake->arrivals = allocate(MOST_MESSAGES, sizeof *intake->arrivals);
        intake->origins = allocate(MOST_MESSAGES, sizeof *intake->origins);
        intake->room = reallocate(NULL, MOST_BYTES + FIELD_ROOM_BYTES, 1);
    }
    if (!intake->count)
        intake->field_room = (struct field_room){intake->room + MOST_BYTES, FIELD_ROOM_BYTES};
    int64_t patient_until = 0;
    while (intake->count < MOST_MESSAGES && intake->bytes < MOST_BYTES && !intake->has_failed && !member->needs_seek) {
        int patience_ms = member->awaited.copies > 0 ? (int)greatest(patient_until - clock_ms(), 0) : 0;
        rd_kafka_message_t *message =
            rd_kafka_consumer_poll(kafka_handle(member->client), intake->count ? patience_ms : wait_ms);

        if (!message)
            break;
        if (wait_ms && !intake->count)
            patient_until = clock_ms() + REST_OF_DELIVERY_MS;
        intake->has_failed = !(message->err ? take_event(member, message, &intake->failure)
                                            : add_message(intake, member, message, &intake->failure));
    }
    member->awaited.copies = 0;
}

void intake_clear(struct intake *intake)
{
    for (size_t i = 0; i < intake->count; i++)
        record_finish(&intake->arrivals[i].record);
    if (intake->overflow)
        rd_kafka_message_destroy(intake->overflow);
    *intake = (struct intake){.arrivals = intake->arrivals, .origins = intake->origins, .room = intake->room};
}

void intake_finish(struct intake *intake)
{
    intake_clear(intake);
    free(intake->arrivals);
    free(intake->origins);
    free(intake->room);
    *intake = (struct intake){0};
}
