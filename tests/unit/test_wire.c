#include "common/record/wire.h"
#include "tests/unit/unit.h"

#define KEY "{\"id\":\"7\",\"_source\":\"eu\"}"
#define MARK_KEY "{\"_source\":\"eu\"}"
#define MARK_FIELDS "\"log\":1,\"sweep\":0,\"sent\":5,\"columns\":{}"

static const struct {
    const char *key, *value, *format, *version, *kind;
    enum record_kind expected;
} messages[] = {
    {KEY, "{\"town\":\"Bergen\",\"email\":null}", "1", "9", NULL, RECORD_ROW},
    {KEY, NULL, "1", "9223372036854775807", NULL, RECORD_DELETE},
    {KEY, "{\"error\":\"too big\",\"sqlstate\":\"54000\"}", "1", "9", "error", RECORD_ERROR},
    {MARK_KEY, "{" MARK_FIELDS ",\"snapshot\":\"3:9:4,7\",\"time\":5}", "1", "9", "mark", RECORD_MARK},
    /* The row can be identified, so it is parked under its identity. */
    {KEY, "{\"town\":\"Ber", "1", "9", NULL, RECORD_ERROR},
    {KEY, "", "1", "9", NULL, RECORD_ERROR},
    {KEY, "{\"town\":1.10}", "1", "9", NULL, RECORD_ERROR},
    {KEY, "{\"town\":\"\xff\"}", "1", "9", NULL, RECORD_ERROR},
    {KEY, "{\"town\":\"\\u0000\"}", "1", "9", NULL, RECORD_ERROR},
    {KEY, "{\"town\":\"\xc0\x80\"}", "1", "9", NULL, RECORD_ERROR},
    {KEY, "{\"town\":\"\\ud800\"}", "1", "9", NULL, RECORD_ERROR},
    {KEY, "{\"town\":{}}", "1", "9", NULL, RECORD_ERROR},
    {KEY, "{\"town\":[\"Bergen\"]}", "1", "9", NULL, RECORD_ERROR},
    {KEY, "{\"town\":true}", "1", "9", NULL, RECORD_ERROR},
    {KEY, "\"Bergen\"", "1", "9", NULL, RECORD_ERROR},
    {KEY, "{}{}", "1", "9", NULL, RECORD_ERROR},
    {KEY, "{}\"}", "1", "9", NULL, RECORD_ERROR},
    {KEY, "{}\"text\"", "1", "9", NULL, RECORD_ERROR},
    /* The row cannot be identified. */
    {KEY, "{}", NULL, NULL, NULL, RECORD_GARBLED},
    {KEY, "{}", "1", "-9", NULL, RECORD_GARBLED},
    {KEY, "{}", "1", "9223372036854775808", NULL, RECORD_GARBLED},
    {KEY, "{}", "1", "9", "other", RECORD_GARBLED},
    {NULL, "{}", "1", "9", NULL, RECORD_GARBLED},
    {"{\"id\":7,\"_source\":\"eu\"}", "{}", "1", "9", NULL, RECORD_GARBLED},
    {"{\"id\":\"7\"}", "{}", "1", "9", NULL, RECORD_GARBLED},
    {MARK_KEY, "{" MARK_FIELDS ",\"snapshot\":\"soon\",\"time\":5}", "1", "9", "mark", RECORD_GARBLED},
    {MARK_KEY, NULL, "1", "9", "mark", RECORD_GARBLED},
};

static struct record decoded(size_t which)
{
    struct message message = {bytes_of(messages[which].key), bytes_of(messages[which].value),
                              bytes_of(messages[which].format), bytes_of(messages[which].version),
                              bytes_of(messages[which].kind)};
    struct record record;
    struct error error;

    ck_assert(wire_decode(&message, NULL, &record, &error));
    return record;
}

START_TEST(each_message_gets_its_kind_and_keeps_its_bytes)
{
    struct record record = decoded((size_t)_i);

    ck_assert_int_eq(record.kind, messages[_i].expected);
    ck_assert_ptr_eq(record.value.data, messages[_i].value);
    ck_assert_pstr_eq(record.source, record.kind == RECORD_GARBLED ? NULL : "eu");
    record_finish(&record);
}
END_TEST

START_TEST(null_differs_from_absent)
{
    struct record record = decoded(0);

    ck_assert_uint_eq(record.identity_count, 1);
    ck_assert_str_eq(record_field(&record, bytes_of("id"), &(size_t){0})->text.data, "7");
    ck_assert_str_eq(record_field(&record, bytes_of("town"), &(size_t){0})->text.data, "Bergen");
    ck_assert_ptr_null(record_field(&record, bytes_of("email"), &(size_t){9})->text.data);
    ck_assert_ptr_null(record_field(&record, bytes_of("note"), &(size_t){0}));
    record_finish(&record);
}
END_TEST

START_TEST(records_fill_a_room_and_then_get_blocks_of_their_own)
{
    enum {
        ROOM_BYTES = 2001
    };
    char *block = allocate(ROOM_BYTES, 1);
    struct field_room room = {block, ROOM_BYTES};
    struct record records[100];

    for (size_t i = 0; i < COUNT_OF(records); i++)
        wire_decode_parts(RECORD_ROW, 1, bytes_of(messages[0].key), bytes_of(messages[0].value), &room, &records[i]);
    ck_assert(!records[1].owns_fields);
    ck_assert(records[COUNT_OF(records) - 1].owns_fields);
    ck_assert_ptr_eq(room.next + room.left, block + ROOM_BYTES);
    for (size_t i = 0; i < COUNT_OF(records); i++) {
        ck_assert_str_eq(record_field(&records[i], bytes_of("id"), &(size_t){0})->text.data, "7");
        ck_assert_str_eq(record_field(&records[i], bytes_of("town"), &(size_t){0})->text.data, "Bergen");
        record_finish(&records[i]);
    }
    free(block);
}
END_TEST

START_TEST(a_newer_format_is_refused_by_name)
{
    struct message message = {.key = bytes_of("anything"), .format = bytes_of("2")};
    struct record record;
    struct error error;

    ck_assert(!wire_decode(&message, NULL, &record, &error));
    ck_assert_ptr_nonnull(strstr(error.message, "format 2"));
}
END_TEST

void add_tests(TCase *tests)
{
    add_table_test(tests, each_message_gets_its_kind_and_keeps_its_bytes, messages);
    tcase_add_test(tests, null_differs_from_absent);
    tcase_add_test(tests, records_fill_a_room_and_then_get_blocks_of_their_own);
    tcase_add_test(tests, a_newer_format_is_refused_by_name);
}
