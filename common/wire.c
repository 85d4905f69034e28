#include "common/wire.h"

#include "common/json.h"

#include <errno.h>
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
    char digits[20] = "";

    if (!header.data || header.length >= sizeof digits)
        return 0;
    memcpy(digits, header.data, header.length);
    if (strspn(digits, "0123456789") != header.length)
        return 0;
    errno = 0;
    int64_t number = strtoll(digits, NULL, 10);
    return errno ? 0 : number;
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
    each_member (name, value, object)
        if (!json_is_string(value) && !(or_null && json_is_null(value)))
            return false;
    return object != NULL;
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
    record->identity = load_object(key);
    record->source = member_text(record->identity, "_source");
    record->body = load_object(value);

    if (!record->source || !holds_only_text(record->identity, false))
        reject(record, RECORD_GARBLED, "the message's key is not a JSON object of strings with a _source");
    else if (kind == RECORD_MARK && !is_mark(record->body))
        reject(record, RECORD_GARBLED, "the message is not a well-formed high-water mark");
    else if (kind == RECORD_ROW && !holds_only_text(record->body, true))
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
    json_decref(record->identity);
    json_decref(record->body);
    *record = (struct record){0};
}

bool record_column(const struct record *record, const char *name, struct bytes *text)
{
    json_t *value = record->kind == RECORD_ROW ? json_object_get(record->body, name) : NULL;

    if (!value)
        value = json_object_get(record->identity, name);
    *text = (struct bytes){json_string_value(value), json_string_length(value)};
    return value != NULL;
}
