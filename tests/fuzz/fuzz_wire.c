/* Any message becomes a record that the indexer can act on, unless its format is newer than ours.
 * The input's lines are the format, version and kind headers, the key and the value. An empty line is an absent part.
 */
#include "common/json.h"
#include "common/record/wire.h"
#include "tests/fuzz/fuzz.h"

#include <assert.h>

/* A block of exactly the line's size, so that the sanitizer sees a read past its end. */
static struct bytes take_line(struct bytes *input)
{
    const char *end = memchr(input->data, '\n', input->length);
    size_t length = end ? (size_t)(end - input->data) : input->length;
    struct bytes line = {length ? memcpy(allocate(length, 1), input->data, length) : NULL, length};

    input->data += length + (end != NULL);
    input->length -= length + (end != NULL);
    return line;
}

static void check_record(const struct record *record)
{
    if (record->kind == RECORD_ERROR || record->kind == RECORD_GARBLED)
        assert(record->error && record->sqlstate);
    if (record->kind == RECORD_GARBLED)
        return;
    assert(record->version > 0 && is_utf8(record->source));
    assert(record->identity_count <= record->field_count);
    for (const struct field *field = record->fields; field < record->fields + record->field_count; field++) {
        assert(is_utf8(field->name.data) && record_field(record, field->name, &(size_t){0}));
        assert(field->text.data ? strlen(field->text.data) == field->text.length && is_utf8(field->text.data)
                                : field >= record->fields + record->identity_count);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes input = {(const char *)data, size};
    struct message message;
    struct bytes *parts[] = {&message.format, &message.version, &message.kind, &message.key, &message.value};
    struct record record;
    struct error error;

    for (size_t at = 0; at < COUNT_OF(parts); at++)
        *parts[at] = take_line(&input);
    if (wire_decode(&message, NULL, &record, &error))
        check_record(&record);
    else
        assert(strstr(error.message, "newer"));
    record_finish(&record);
    for (size_t at = 0; at < COUNT_OF(parts); at++)
        free((char *)parts[at]->data);
    return 0;
}
