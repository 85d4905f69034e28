#include "common/record/wire.h"

#include <inttypes.h>

static const char malformed_sqlstate[] = "22P02";

const char *wire_kind_header(enum record_kind kind)
{
    if (kind == RECORD_MARK)
        return "mark";
    return kind == RECORD_ERROR ? "error" : NULL;
}

json_t *wire_failure(const char *sqlstate, const char *message)
{
    json_t *text = json_string(message);

    return json_pack("{so ss}", "error", text ? text : json_string("an error whose text is not UTF-8"), "sqlstate",
                     sqlstate);
}

void wire_write_error(struct buffer *out, const struct row_failure *cause, json_t *failed, struct bytes row)
{
    AUTO_JSON json_t *body = wire_failure(cause->sqlstate, cause->message);

    if (failed)
        json_object_set(body, "failed", failed);
    AUTO_FREE char *text = json_text(body);
    buffer_truncate(out, 0);
    buffer_append(out, text, strlen(text) - (failed != NULL)); /* The row goes before the closing brace. */
    if (failed)
        buffer_printf(out, ",\"row\":%.*s}", (int)row.length, row.data);
}

struct row_failure record_column_failure(const struct record *record, const char *column)
{
    const json_t *failure = json_object_get(record->failed, column);
    const char *sqlstate = member_text(failure, "sqlstate");

    return (struct row_failure){sqlstate, sqlstate ? member_text(failure, "error") : NULL};
}

/* Returns 0 unless the header is a positive decimal number. */
static int64_t header_number(struct bytes header)
{
    int64_t number = 0;

    for (size_t i = 0; header.data && i < header.length; i++)
        if (header.data[i] < '0' || header.data[i] > '9' || __builtin_mul_overflow(number, 10, &number) ||
            __builtin_add_overflow(number, header.data[i] - '0', &number))
            return 0;
    return number;
}

static struct bytes unless_too_large(struct bytes text)
{
    return text.length <= WIRE_MOST_BYTES ? text : (struct bytes){0};
}

/* Takes the member `_source` out of the key's fields. */
static void take_source(struct record *record)
{
    for (size_t i = 0; i < record->field_count; i++)
        if (bytes_equal(record->fields[i].name, bytes_of("_source")))
            record->source = record->fields[i].text.data;
        else
            record->fields[record->identity_count++] = record->fields[i];
    record->field_count = record->identity_count;
}

static void allocate_fields(struct record *record, size_t size, struct field_room *room)
{
    size += -size % _Alignof(struct field);
    record->owns_fields = !room || room->left < size;
    record->fields = record->owns_fields ? reallocate(NULL, size, 1) : (void *)room->next;
    if (!record->owns_fields)
        *room = (struct field_room){room->next + size, room->left - size};
}

/* Copies the key's columns, and a row's, into one block. Returns false if a row's value is malformed. */
static bool take_fields(struct record *record, struct bytes row, struct field_room *room)
{
    struct bytes key = unless_too_large(record->key);
    size_t most = fields_at_most(key) + fields_at_most(row);

    allocate_fields(record, most * sizeof(struct field) + key.length + row.length, room);
    char *texts = (char *)(record->fields + most);
    if (!fields_parse(key, false, record->fields, &record->field_count, &texts))
        return false;
    take_source(record);
    return fields_parse(row, true, record->fields, &record->field_count, &texts);
}

static void reject(struct record *record, enum record_kind kind, const char *cause)
{
    record->kind = kind;
    record->error = cause;
    record->sqlstate = malformed_sqlstate;
    record->undecodable = true;
    if (kind == RECORD_GARBLED)
        record->source = NULL;
}

void wire_decode_parts(enum record_kind kind, int64_t version, struct bytes key, struct bytes value,
                       struct field_room *room, struct record *record)
{
    *record = (struct record){.kind = kind, .version = version, .key = key, .value = value};
    if ((kind == RECORD_MARK || kind == RECORD_ERROR) && unless_too_large(value).data) {
        record->json = json_loadb(value.data, value.length, 0, NULL);
        record->mark = kind == RECORD_MARK ? mark_decode(record->json) : NULL;
        record->error = member_text(record->json, "error");
        record->sqlstate = member_text(record->json, "sqlstate");
    }
    const json_t *failed = kind == RECORD_ERROR ? json_object_get(record->json, "failed") : NULL;
    AUTO_FREE char *others = failed ? json_text(json_object_get(record->json, "row")) : NULL;
    bool is_row_sound = take_fields(record, kind == RECORD_ROW ? unless_too_large(value) : bytes_of(others), room);

    if (!record->source)
        reject(record, RECORD_GARBLED, "the message's key is not a JSON object of strings with a _source");
    else if (kind == RECORD_MARK && !record->mark)
        reject(record, RECORD_GARBLED, "the message is not a well-formed high-water mark");
    else if (kind == RECORD_ROW && !is_row_sound)
        reject(record, RECORD_ERROR, "the message's value is not a JSON object of strings and nulls");
    else if (kind == RECORD_ERROR && !(record->error && record->sqlstate))
        reject(record, RECORD_ERROR, "the message is not a well-formed error");
    if (record->kind == RECORD_ERROR && !record->undecodable && is_row_sound && json_object_size(failed)) {
        record->kind = RECORD_ROW;
        record->failed = failed;
    }
}

static enum record_kind kind_of(const struct message *message)
{
    if (!message->kind.data)
        return message->value.data ? RECORD_ROW : RECORD_DELETE;
    if (bytes_equal(message->kind, bytes_of(wire_kind_header(RECORD_MARK))))
        return RECORD_MARK;
    return bytes_equal(message->kind, bytes_of(wire_kind_header(RECORD_ERROR))) ? RECORD_ERROR : RECORD_GARBLED;
}

bool wire_decode(const struct message *message, struct field_room *room, struct record *record, struct error *error)
{
    int64_t format = header_number(message->format), version = header_number(message->version);
    enum record_kind kind = kind_of(message);

    *record = (struct record){.key = message->key, .value = message->value};
    if (format > header_number(bytes_of(WIRE_FORMAT))) {
        error_record(error, ERROR_USAGE, "message format %" PRId64 " is newer than format %s, which this outdex reads",
                     format, WIRE_FORMAT);
        return error_remedy(error, "Upgrade outdex on this machine");
    }
    if (!format || !version || kind == RECORD_GARBLED)
        reject(record, RECORD_GARBLED, "the message's outdex headers are missing or malformed");
    else
        wire_decode_parts(kind, version, message->key, message->value, room, record);
    return true;
}

void record_finish(struct record *record)
{
    if (record->owns_fields)
        free(record->fields);
    mark_destroy(record->mark);
    json_decref(record->json);
    *record = (struct record){0};
}

const struct field *record_field(const struct record *record, struct bytes name, size_t *place)
{
    if (*place < record->field_count && bytes_equal(record->fields[*place].name, name))
        return &record->fields[*place];
    for (*place = 0; *place < record->field_count; ++*place)
        if (bytes_equal(record->fields[*place].name, name))
            return &record->fields[*place];
    return NULL;
}
