#include "common/record/wire.h"

#include "common/json.h"
#include "common/record/json_scratch.h"

#include <inttypes.h>
#include <pthread.h>
#include <regex.h>

static const char malformed_sqlstate[] = "22P02";

const char *wire_kind_header(enum record_kind kind)
{
    if (kind == RECORD_MARK)
        return "mark";
    return kind == RECORD_ERROR ? "error" : NULL;
}

char *wire_mark_key(const char *source)
{
    AUTO_JSON json_t *key = json_pack("{ss}", "_source", source);

    return json_text(key);
}

static json_t *error_body(const char *sqlstate, const char *message)
{
    json_t *text = json_string(message);

    return json_pack("{so ss}", "error", text ? text : json_string("an error whose text is not UTF-8"), "sqlstate",
                     sqlstate);
}

char *wire_error_value(const char *sqlstate, const char *message)
{
    AUTO_JSON json_t *body = error_body(sqlstate, message);

    return json_text(body);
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

static json_t *load_object(struct bytes text)
{
    json_t *value = text.data && text.length <= WIRE_MOST_BYTES ? json_loadb(text.data, text.length, 0, NULL) : NULL;

    if (json_is_object(value))
        return value;
    json_decref(value);
    return NULL;
}

static bool holds_only_text(const json_t *object, bool or_null)
{
    for (void *at = json_object_iter((json_t *)object); at; at = json_object_iter_next((json_t *)object, at))
        if (!json_is_string(json_object_iter_value(at)) && !(or_null && json_is_null(json_object_iter_value(at))))
            return false;
    return object != NULL;
}

static struct bytes keep_text(char **room, const char *text, size_t length)
{
    struct bytes kept = {text ? memcpy(*room, text, length + 1) : NULL, length};

    *room += text ? length + 1 : 0;
    return kept;
}

static void keep_members(struct record *record, json_t *object, bool is_key, char **room)
{
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const json_t *value = json_object_iter_value(at);
        struct bytes text = keep_text(room, json_string_value(value), json_string_length(value));

        if (is_key && text_equal(json_object_iter_key(at), "_source"))
            record->source = text.data;
        else
            record->fields[record->field_count++] =
                (struct field){keep_text(room, json_object_iter_key(at), json_object_iter_key_len(at)), text};
    }
}

/* Copies the key's columns, and a row's, into one block. Returns false if a row's value is malformed. */
static bool take_fields(struct record *record)
{
    json_scratch_begin();
    json_t *key = load_object(record->key), *row = record->kind == RECORD_ROW ? load_object(record->value) : NULL;
    bool is_row_sound = holds_only_text(row, true);

    if (holds_only_text(key, false)) {
        size_t count = json_object_size(key) + json_object_size(row);

        /* A text and its NUL are never longer than its JSON. */
        record->fields =
            reallocate(NULL, count * sizeof(struct field) + record->key.length + (row ? record->value.length : 0), 1);
        char *room = (char *)(record->fields + count);
        keep_members(record, key, true, &room);
        record->identity_count = record->field_count;
        keep_members(record, is_row_sound ? row : NULL, false, &room);
    }
    json_scratch_end(key, row);
    return is_row_sound;
}

static regex_t snapshot_form;

static void compile_snapshot_form(void)
{
    regcomp(&snapshot_form, "^[0-9]{1,19}:[0-9]{1,19}:([0-9]+(,[0-9]+)*)?$", REG_EXTENDED | REG_NOSUB);
}

static bool is_snapshot(const char *text)
{
    static pthread_once_t compiled = PTHREAD_ONCE_INIT;

    pthread_once(&compiled, compile_snapshot_form);
    return regexec(&snapshot_form, text, 0, NULL, 0) == 0;
}

static bool is_mark(json_t *body)
{
    const json_int_t year_9999 = 253402300799000000;
    json_int_t log = 0, sweep = 0, sent = 0, time = 0, done = 0, total = 0;
    const char *snapshot = NULL, *problem = NULL;
    json_t *columns = NULL;

    return json_unpack(body, "{sI sI sI so s?s s?I s?s s?I s?I}", "log", &log, "sweep", &sweep, "sent", &sent,
                       "columns", &columns, "snapshot", &snapshot, "time", &time, "problem", &problem, "resync_done",
                       &done, "resync_total", &total) == 0 &&
           sent > 0 && sent < year_9999 && (!snapshot || (is_snapshot(snapshot) && time > 0 && time < year_9999));
}

static void reject(struct record *record, enum record_kind kind, const char *cause)
{
    json_decref(record->body);
    record->body = error_body(malformed_sqlstate, cause);
    record->kind = kind;
    record->undecodable = true;
    if (kind == RECORD_GARBLED)
        record->source = NULL;
}

void wire_decode_parts(enum record_kind kind, int64_t version, struct bytes key, struct bytes value,
                       struct record *record)
{
    *record = (struct record){.kind = kind, .version = version, .key = key, .value = value};
    bool is_row_sound = take_fields(record);

    if (kind == RECORD_MARK || kind == RECORD_ERROR)
        record->body = load_object(value);
    if (!record->source)
        reject(record, RECORD_GARBLED, "the message's key is not a JSON object of strings with a _source");
    else if (kind == RECORD_MARK && !is_mark(record->body))
        reject(record, RECORD_GARBLED, "the message is not a well-formed high-water mark");
    else if (kind == RECORD_ROW && !is_row_sound)
        reject(record, RECORD_ERROR, "the message's value is not a JSON object of strings and nulls");
    else if (kind == RECORD_ERROR && !(member_text(record->body, "error") && member_text(record->body, "sqlstate")))
        reject(record, RECORD_ERROR, "the message is not a well-formed error");
}

static enum record_kind kind_of(const struct message *message)
{
    if (!message->kind.data)
        return message->value.data ? RECORD_ROW : RECORD_DELETE;
    if (bytes_equal(message->kind, bytes_of(wire_kind_header(RECORD_MARK))))
        return RECORD_MARK;
    return bytes_equal(message->kind, bytes_of(wire_kind_header(RECORD_ERROR))) ? RECORD_ERROR : RECORD_GARBLED;
}

bool wire_decode(const struct message *message, struct record *record, struct error *error)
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
        wire_decode_parts(kind, version, message->key, message->value, record);
    return true;
}

void record_finish(struct record *record)
{
    free(record->fields);
    json_decref(record->body);
    *record = (struct record){0};
}

const struct field *record_field(const struct record *record, struct bytes name, size_t likely_place)
{
    if (likely_place < record->field_count && bytes_equal(record->fields[likely_place].name, name))
        return &record->fields[likely_place];
    for (size_t i = 0; i < record->field_count; i++)
        if (bytes_equal(record->fields[i].name, name))
            return &record->fields[i];
    return NULL;
}
