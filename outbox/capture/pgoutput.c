#include "outbox/capture/pgoutput.h"

/* PostgreSQL counts time from the year 2000. */
#define POSTGRES_EPOCH_US 946684800000000U

/* Once it has run past the end it gives zeros, so a caller need check only when it is done. */
struct input {
    struct bytes rest;
    bool is_broken;
};

static struct bytes take(struct input *input, uint64_t length)
{
    struct bytes taken = {input->rest.data, length};

    if (input->is_broken || length > input->rest.length) {
        input->is_broken = true;
        return (struct bytes){0};
    }
    input->rest = (struct bytes){taken.data + length, input->rest.length - length};
    return taken;
}

static uint64_t take_number(struct input *input, size_t width)
{
    struct bytes taken = take(input, width);
    uint64_t number = 0;

    for (size_t i = 0; i < taken.length; i++)
        number = number << 8 | (unsigned char)taken.data[i];
    return number;
}

static uint32_t take_id(struct input *input)
{
    return (uint32_t)take_number(input, sizeof(uint32_t));
}

static int64_t take_time(struct input *input)
{
    return (int64_t)(take_number(input, sizeof(int64_t)) + POSTGRES_EPOCH_US);
}

static struct bytes take_name(struct input *input)
{
    struct bytes name = take(input, strnlen(input->rest.data, input->rest.length));

    take(input, 1);
    return name;
}

static size_t take_column_count(struct input *input)
{
    size_t count = take_number(input, sizeof(uint16_t));

    input->is_broken |= count > PGOUTPUT_MOST_COLUMNS;
    return input->is_broken ? 0 : count;
}

static void take_row(struct input *input, struct pgoutput_row *row)
{
    row->count = take_column_count(input);
    for (size_t i = 0; i < row->count; i++) {
        uint64_t form = take_number(input, 1);

        row->columns[i] = (struct pgoutput_column){.is_unchanged = form == 'u'};
        if (form == 't')
            row->columns[i].text = take(input, take_id(input));
        else
            input->is_broken |= form != 'n' && form != 'u';
    }
}

static void take_change(struct input *input, struct pgoutput_message *message)
{
    message->relation = take_id(input);
    uint64_t label = take_number(input, 1);

    message->is_old_whole = label == 'O';
    message->has_old = label == 'O' || label == 'K';
    message->old.count = message->fresh.count = 0;
    if (message->has_old)
        take_row(input, &message->old);
    if (message->kind == PGOUTPUT_DELETE) {
        input->is_broken |= !message->has_old;
        return;
    }
    label = message->has_old && message->kind == PGOUTPUT_UPDATE ? take_number(input, 1) : label;
    input->is_broken |= label != 'N';
    take_row(input, &message->fresh);
}

static void take_relation(struct input *input, struct pgoutput_message *message)
{
    message->relation = take_id(input);
    take_name(input); /* the schema */
    take_name(input);
    take(input, 1); /* the kind of replica identity */
    message->fresh.count = take_column_count(input);
    for (size_t i = 0; i < message->fresh.count; i++) {
        bool is_key = take_number(input, 1) & 1;

        message->fresh.columns[i] = (struct pgoutput_column){take_name(input), .is_key = is_key};
        take(input, 2 * sizeof(uint32_t)); /* the type and its modifier */
    }
}

static void take_truncation(struct input *input, struct pgoutput_message *message)
{
    uint64_t count = take_id(input);

    take(input, 1); /* the options */
    message->truncated = take(input, count * sizeof(uint32_t));
}

static void take_commit(struct input *input, struct pgoutput_message *message)
{
    take(input, 1 + sizeof(int64_t)); /* flags, and where its record begins */
    message->end = (int64_t)take_number(input, sizeof(int64_t));
    message->time = take_time(input);
}

bool pgoutput_decode(struct bytes bytes, bool is_in_block, struct pgoutput_message *message)
{
    struct input input = {bytes, .is_broken = !bytes.data};
    size_t subtransaction_bytes = is_in_block ? sizeof(uint32_t) : 0;

    message->kind = (enum pgoutput_kind)take_number(&input, 1);
    switch (message->kind) {
    case PGOUTPUT_BEGIN:
        take(&input, sizeof(int64_t));
        message->time = take_time(&input);
        message->xid = take_id(&input);
        break;
    case PGOUTPUT_COMMIT:
        take_commit(&input, message);
        break;
    case PGOUTPUT_RELATION:
        take(&input, subtransaction_bytes);
        take_relation(&input, message);
        break;
    case PGOUTPUT_INSERT:
    case PGOUTPUT_UPDATE:
    case PGOUTPUT_DELETE:
        take(&input, subtransaction_bytes);
        take_change(&input, message);
        break;
    case PGOUTPUT_TRUNCATE:
        take(&input, subtransaction_bytes);
        take_truncation(&input, message);
        break;
    case PGOUTPUT_STREAM_START:
        message->xid = take_id(&input);
        take(&input, 1);
        break;
    case PGOUTPUT_STREAM_STOP:
        break;
    case PGOUTPUT_STREAM_COMMIT:
        message->xid = take_id(&input);
        take_commit(&input, message);
        break;
    case PGOUTPUT_STREAM_ABORT:
        message->xid = take_id(&input);
        message->is_partial = take_id(&input) != message->xid;
        break;
    default: /* We ask for no other kinds than an origin's name and a type's. */
        return bytes.length && (*bytes.data == 'O' || *bytes.data == 'Y');
    }
    return !input.is_broken && input.rest.length == 0;
}

uint32_t pgoutput_truncated(struct pgoutput_message *message)
{
    struct input input = {message->truncated, .is_broken = !message->truncated.length};
    uint32_t relation = take_id(&input);

    message->truncated = input.rest;
    return relation;
}
