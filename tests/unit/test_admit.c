/* Which records are admitted. */
#include "tests/unit/stream.h"
#include "tests/unit/unit.h"

#include <inttypes.h>

static struct build build;
static bool is_uncompacted;

static void set_up(void)
{
    build = test_build(true, NULL);
    is_uncompacted = true;
}

static void tear_down(void)
{
    build_finish(&build);
}

/* Admits a batch, and checks its changes, each written as "version/flags". Returns the counts. */
static struct admission expect_changes(const char *expected, struct arrival *arrivals, size_t count)
{
    struct admission admission = admit_all(&build, arrivals, count);
    AUTO_BUFFER struct buffer found = {0};

    buffer_append(&found, "", 0);
    each (change, admission.changes)
        buffer_printf(&found, "%s%" PRId64 "/%s%s%s%s", found.length ? " " : "", change->arrival->record.version,
                      change->flags & CHANGE_EXISTS ? "E" : "", change->flags & CHANGE_IS_LATE ? "L" : "",
                      change->flags & CHANGE_IS_UNMARKED ? "U" : "", change->high_water ? "" : "?");
    ck_assert_str_eq(found.data, expected);
    free(admission.changes.items);
    for (size_t i = 0; i < count; i++)
        arrival_finish(&arrivals[i]);
    return admission;
}

#define EXPECT(expected, ...) \
    expect_changes(expected, (struct arrival[]){__VA_ARGS__}, COUNT_OF(((struct arrival[]){__VA_ARGS__})))

START_TEST(only_the_newest_record_of_a_row_is_kept)
{
    struct admission admission =
        EXPECT("5/U", row_arrival("eu", 1, 3, "a"), row_arrival("eu", 1, 5, NULL), row_arrival("eu", 1, 4, "b"));

    ck_assert_int_eq(admission.skipped[SKIP_SUPERSEDED], 2);
}
END_TEST

START_TEST(a_row_with_several_records_is_kept_out_of_shares)
{
    struct arrival arrivals[] = {row_arrival("eu", 1, 3, "a"), row_arrival("eu", 2, 4, "b"),
                                 row_arrival("eu", 1, 5, "c")};
    struct admission admission = admit_all(&build, arrivals, COUNT_OF(arrivals));

    ck_assert(admission.changes.items[0].has_other_records);
    ck_assert(!admission.changes.items[1].has_other_records);
    free(admission.changes.items);
    for (size_t i = 0; i < COUNT_OF(arrivals); i++)
        arrival_finish(&arrivals[i]);
}
END_TEST

START_TEST(a_record_at_or_below_the_mark_is_a_repeat)
{
    EXPECT("3/E", row_arrival("eu", 1, 3, "a"), mark_arrival("eu", 5, fitting_mark()));
    struct admission admission =
        EXPECT("6/EU", row_arrival("eu", 1, 3, "a"), row_arrival("eu", 2, 5, "b"), row_arrival("eu", 3, 6, "c"));
    ck_assert_int_eq(admission.skipped[SKIP_REPEAT], 2);
}
END_TEST

START_TEST(a_record_below_the_newest_is_late_even_after_a_restart)
{
    EXPECT("9/U", row_arrival("eu", 1, 9, NULL));
    restart(&build);
    EXPECT("8/ELU 10/EU", row_arrival("eu", 1, 8, "a"), row_arrival("eu", 2, 10, "b"));
}
END_TEST

START_TEST(sources_have_their_own_versions_and_rows)
{
    struct admission admission =
        EXPECT("90/E 2/EU", row_arrival("eu", 1, 90, "a"), mark_arrival("eu", 99, fitting_mark()),
               row_arrival("us", 1, 2, "b"), row_arrival("mars", 1, 3, "c"));

    ck_assert_int_eq(admission.skipped[SKIP_UNKNOWN_SOURCE], 1);
}
END_TEST

START_TEST(a_record_with_other_columns_is_skipped)
{
    struct admission admission =
        EXPECT("", message_arrival(RECORD_ROW, 2, "{\"id\":\"1\",\"_source\":\"eu\"}", "{}"),
               message_arrival(RECORD_ROW, 3, "{\"town\":\"a\",\"_source\":\"eu\"}", "{\"id\":\"1\"}"),
               message_arrival(RECORD_DELETE, 4, "{\"id\":\"1\",\"n\":\"2\",\"_source\":\"eu\"}", NULL));

    ck_assert_int_eq(admission.skipped[SKIP_OTHER_COLUMNS], 3);
}
END_TEST

START_TEST(after_a_change_of_type_only_deletes_are_admitted)
{
    struct published_column columns[] = {{"id", .type = "integer"}, {"town", .type = "date"}};
    struct mark retyped = fitting_mark();

    retyped.columns.items = columns;
    EXPECT("4/U", mark_arrival("eu", 2, retyped), row_arrival("eu", 1, 3, "a"), row_arrival("eu", 2, 4, NULL));
}
END_TEST

START_TEST(a_malformed_message_is_kept_to_be_parked)
{
    EXPECT("2/U 3/?", message_arrival(RECORD_ROW, 2, "{\"id\":\"1\",\"_source\":\"eu\"}", "{"),
           message_arrival(RECORD_ROW, 3, "junk", "{}"));
}
END_TEST

static enum continuity advance_unbroken(const struct origin *origin, bool is_built, struct position *position)
{
    (void)origin, (void)is_built, (void)position;
    return CONTINUITY_UNBROKEN;
}

static bool keeps_links(const struct origin *origin, bool is_built)
{
    (void)origin, (void)is_built;
    return is_uncompacted;
}

static struct arrival linked_mark(const char *source, int64_t version, int64_t previous, int64_t records)
{
    static const struct origin origin = {advance_unbroken, keeps_links, 0};
    struct mark mark = fitting_mark();
    AUTO_FREE char *key = mark_key(source), *encoded = mark_encode(&mark);
    AUTO_BUFFER struct buffer value = {0};

    mark_write_linked(&value, bytes_of(encoded), (struct mark_link){previous, records, .copies = 1});
    struct arrival arrival = message_arrival(RECORD_MARK, version, key, value.data);
    arrival.origin = &origin;
    return arrival;
}

/* The version from which the source needs a refill, or 0. */
static int64_t floor_of(const char *source)
{
    return high_water_of(&build, source)->floor;
}

START_TEST(a_whole_chain_holds_across_batches_and_restarts)
{
    EXPECT("3/EU", linked_mark("eu", 2, 0, 0), row_arrival("eu", 1, 3, "a"));
    restart(&build);
    EXPECT("4/", row_arrival("eu", 2, 4, NULL), linked_mark("eu", 5, 2, 2), linked_mark("eu", 6, 5, 0));
    ck_assert_int_eq(floor_of("eu"), 0);
}
END_TEST

START_TEST(records_that_the_build_skips_count_too)
{
    EXPECT("4/E", linked_mark("eu", 2, 0, 0), row_arrival("eu", 1, 3, "a"), row_arrival("eu", 1, 4, "b"),
           message_arrival(RECORD_ROW, 5, "{\"id\":\"2\",\"_source\":\"eu\"}", "{}"), linked_mark("eu", 6, 2, 3));
    ck_assert_int_eq(floor_of("eu"), 0);
}
END_TEST

START_TEST(a_lost_record_breaks_the_chain_even_after_a_restart)
{
    EXPECT("3/EU", linked_mark("eu", 2, 0, 0), row_arrival("eu", 1, 3, "a"));
    restart(&build);
    ck_assert(EXPECT("", linked_mark("eu", 5, 2, 2)).marks.needs_maintenance);
    ck_assert_int_eq(floor_of("eu"), 5);
}
END_TEST

START_TEST(a_lost_mark_breaks_the_chain)
{
    EXPECT("", linked_mark("eu", 2, 0, 0), linked_mark("eu", 9, 5, 0));
    ck_assert_int_eq(floor_of("eu"), 9);
}
END_TEST

START_TEST(a_replay_misses_a_lost_beginning)
{
    EXPECT("", linked_mark("eu", 9, 5, 0));
    ck_assert_int_eq(floor_of("eu"), 9);
}
END_TEST

START_TEST(neither_a_repeat_nor_another_source_makes_up_for_a_lost_record)
{
    EXPECT("4/E", linked_mark("eu", 2, 0, 0), linked_mark("us", 2, 0, 0), row_arrival("eu", 1, 1, "a"),
           row_arrival("us", 1, 4, "b"), linked_mark("eu", 5, 2, 1), linked_mark("us", 5, 2, 1));
    ck_assert_int_eq(floor_of("eu"), 5);
    ck_assert_int_eq(floor_of("us"), 0);
}
END_TEST

START_TEST(a_new_relay_may_name_an_older_mark)
{
    EXPECT("6/E", linked_mark("eu", 2, 0, 0), linked_mark("eu", 5, 2, 0), row_arrival("eu", 1, 6, "a"),
           linked_mark("eu", 9, 2, 0));
    ck_assert_int_eq(floor_of("eu"), 0);
}
END_TEST

START_TEST(a_link_that_compaction_may_have_broken_proves_nothing)
{
    is_uncompacted = false;
    EXPECT("", linked_mark("eu", 2, 0, 0), linked_mark("eu", 9, 5, 3));
    ck_assert_int_eq(floor_of("eu"), 0);
}
END_TEST

/* The property test's store. It treats the flags as outdex.batch_statement() does, and trusts them as much. */
enum {
    ROWS = 6,
    MESSAGES = 120,
};

struct stored_row {
    int64_t entry, tombstone; /* their versions, or 0 */
};

static void apply_to_model(struct stored_row *rows, const struct change *change)
{
    const struct record *record = &change->arrival->record;
    struct stored_row *row = &rows[strtol(record->fields->text.data, NULL, 10)];

    if (change->flags & CHANGE_IS_LATE && (row->entry >= record->version || row->tombstone >= record->version))
        return;
    row->entry = change->flags & CHANGE_EXISTS ? record->version : 0;
    if (!row->entry && change->flags & CHANGE_IS_UNMARKED)
        row->tombstone = record->version;
}

static void deliver_to_model(struct stored_row *rows, const struct arrival *batch, size_t count)
{
    struct admission admission = admit_all(&build, batch, count);

    each (change, admission.changes)
        apply_to_model(rows, change);
    free(admission.changes.items);
    for (size_t i = 0; i < ROWS; i++) /* Tombstones are purged as early as is allowed. */
        if (rows[i].tombstone <= high_water_of(&build, "eu")->version)
            rows[i].tombstone = 0;
}

/* Whatever the order, the repeats, the batches and the restarts, each row ends as its newest record left it. The one
 * rule is the mark's own promise: it comes after every message with a lower version. The seed is the loop's number. */
START_TEST(any_delivery_that_keeps_the_marks_promise_ends_exact)
{
    unsigned seed = (unsigned)_i;
    struct arrival messages[MESSAGES], batch[8];
    struct stored_row rows[ROWS] = {0};
    int64_t expected[ROWS] = {0};
    bool is_sent[MESSAGES] = {0};

    for (int i = 0; i < MESSAGES; i++) {
        int id = rand_r(&seed) % ROWS, kind = rand_r(&seed) % 8;

        messages[i] =
            kind ? row_arrival("eu", id, i + 2, kind > 3 ? "town" : NULL) : mark_arrival("eu", i + 2, fitting_mark());
        if (kind)
            expected[id] = kind > 3 ? i + 2 : 0;
    }
    for (int first_unsent = 0; first_unsent < MESSAGES;) {
        size_t count = 0;

        for (int tries = 1 + rand_r(&seed) % (int)COUNT_OF(batch); tries; tries--) {
            int chosen = rand_r(&seed) % 4 ? first_unsent + rand_r(&seed) % 6 : rand_r(&seed) % MESSAGES;

            if (chosen >= MESSAGES || (messages[chosen].record.mark && chosen > first_unsent))
                continue;
            batch[count++] = messages[chosen];
            for (is_sent[chosen] = true; first_unsent < MESSAGES && is_sent[first_unsent];)
                first_unsent++;
        }
        deliver_to_model(rows, batch, count);
        if (rand_r(&seed) % 5 == 0)
            restart(&build);
    }
    for (int id = 0; id < ROWS; id++)
        ck_assert_int_eq(rows[id].entry, expected[id]);
    for (int i = 0; i < MESSAGES; i++)
        arrival_finish(&messages[i]);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, only_the_newest_record_of_a_row_is_kept);
    tcase_add_test(tests, a_row_with_several_records_is_kept_out_of_shares);
    tcase_add_test(tests, a_record_at_or_below_the_mark_is_a_repeat);
    tcase_add_test(tests, a_record_below_the_newest_is_late_even_after_a_restart);
    tcase_add_test(tests, sources_have_their_own_versions_and_rows);
    tcase_add_test(tests, a_record_with_other_columns_is_skipped);
    tcase_add_test(tests, after_a_change_of_type_only_deletes_are_admitted);
    tcase_add_test(tests, a_malformed_message_is_kept_to_be_parked);
    tcase_add_test(tests, a_whole_chain_holds_across_batches_and_restarts);
    tcase_add_test(tests, records_that_the_build_skips_count_too);
    tcase_add_test(tests, a_lost_record_breaks_the_chain_even_after_a_restart);
    tcase_add_test(tests, a_lost_mark_breaks_the_chain);
    tcase_add_test(tests, a_replay_misses_a_lost_beginning);
    tcase_add_test(tests, neither_a_repeat_nor_another_source_makes_up_for_a_lost_record);
    tcase_add_test(tests, a_new_relay_may_name_an_older_mark);
    tcase_add_test(tests, a_link_that_compaction_may_have_broken_proves_nothing);
    tcase_add_loop_test(tests, any_delivery_that_keeps_the_marks_promise_ends_exact, 0, 200);
}
