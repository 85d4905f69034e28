/* How marks advance. */
#include "tests/unit/stream.h"
#include "tests/unit/unit.h"

static struct build build;

static void set_up(void)
{
    build = test_build(true, NULL);
}

static void tear_down(void)
{
    build_finish(&build);
}

static const struct high_water *eu(void)
{
    return high_water_of(&build, "eu");
}

/* A mark that covers the time of its own version. */
static struct mark covering(int64_t sweep)
{
    struct mark mark = fitting_mark();

    mark.sweep = sweep;
    mark.snapshot = "3:9:";
    return mark;
}

/* Each mark is followed by a restart, so all that these tests rely on is also stored. */
static struct mark_effects take(int64_t version, struct mark mark)
{
    mark.time = version;
    struct arrival arrival = mark_arrival("eu", version, mark);
    struct admission admission = admit_all(&build, &arrival, 1);

    ck_assert_uint_eq(admission.changes.count, 0);
    arrival_finish(&arrival);
    restart(&build);
    return admission.marks;
}

START_TEST(nothing_is_covered_before_the_first_refill_has_ended)
{
    ck_assert(!take(10, covering(0)).has_covered);
    struct mark_effects effects = take(20, covering(5));
    ck_assert(effects.has_covered && effects.needs_maintenance);
    ck_assert_int_eq(eu()->time, 20);
    ck_assert_str_eq(eu()->snapshot, "3:9:");
}
END_TEST

START_TEST(an_older_mark_changes_nothing)
{
    take(20, covering(5));
    ck_assert(!take(19, covering(15)).has_covered);
    ck_assert(eu()->version == 20 && eu()->sweep == 5 && eu()->time == 20);
}
END_TEST

START_TEST(a_mark_of_another_lineage_discards_the_covered_snapshots)
{
    AUTO_JSON json_t *left_out = json_pack("{s:[s]}", "tenant_1", "town");
    struct mark primary = covering(5), promoted = fitting_mark();

    primary.lineage = "primary";
    take(20, primary);
    primary.left_out = promoted.left_out = left_out;
    take(30, primary);
    ck_assert(eu()->snapshot && eu()->whole_snapshot);

    promoted.lineage = "promoted";
    take(40, promoted);
    ck_assert(!eu()->snapshot && !eu()->whole_snapshot);
}
END_TEST

START_TEST(the_earlier_time_stands_until_a_new_sweep_has_run)
{
    take(20, covering(5));
    take(30, covering(25));
    take(40, covering(25));
    ck_assert(eu()->time == 40 && eu()->needed_sweep == 25);
    ck_assert(eu()->earlier_time == 20 && eu()->earlier_needed_sweep == 5);
}
END_TEST

START_TEST(a_build_without_history_needs_a_refill_that_begins_after_its_first_mark)
{
    build_finish(&build);
    build = test_build(false, NULL);
    ck_assert(take(20, covering(5)).needs_maintenance);
    ck_assert(!take(30, covering(15)).has_covered);
    ck_assert(take(40, covering(21)).has_covered);
}
END_TEST

START_TEST(a_mark_covers_nothing_while_a_column_is_pending)
{
    struct mark mark = covering(5);

    mark.pending = (struct names){(const char *[]){"town"}, 1};
    ck_assert(!take(20, mark).has_covered);
    mark.pending = (struct names){(const char *[]){"another"}, 1};
    ck_assert(take(30, mark).has_covered);
}
END_TEST

static struct {
    struct published_column town;
    const char *problem;
} mismatches[] = {
    {{"town", .type = "date"}, "has changed from text to date"},
    {{"town", "text", .collation = "C"}, "another collation"},
    {{"town", .fault = "it was dropped"}, "it was dropped"},
    {{"city", .type = "text"}, "is not published"},
};

START_TEST(a_mismatch_is_named_and_needs_a_refill_once_it_is_undone)
{
    struct mark mark = covering(5);

    mark.columns.items = (struct published_column[]){mark.columns.items[0], mismatches[_i].town};
    ck_assert(!take(20, mark).has_covered);
    ck_assert_ptr_nonnull(strstr(eu()->problem, mismatches[_i].problem));
    ck_assert(!take(30, covering(5)).has_covered && !eu()->problem);
    ck_assert(take(40, covering(25)).has_covered);
}
END_TEST

/* Refills, losses and new logs come at random. A mark must cover its snapshot exactly when the build has seen all of
 * the last complete refill, and has missed nothing since. The seed is the loop's number. */
START_TEST(a_mark_covers_only_after_a_whole_refill_and_no_loss_since)
{
    unsigned seed = (unsigned)_i;
    struct mark mark = covering(0);
    int64_t running_refill = 0, last_loss = 0;

    take(1, mark);
    for (int64_t version = 10; version < 1000; version += 10) {
        int event = rand_r(&seed) % 10;

        if (event == 0)
            lane_note_loss(build.lanes.items, "lost records");
        mark.log += event == 1;
        last_loss = event <= 1 ? version : last_loss;
        running_refill = event == 2 || event == 3 ? version - 1 : running_refill;
        mark.sweep = event == 4 || event == 5 ? running_refill : mark.sweep;

        int64_t covered_before = eu()->time;
        bool is_whole = mark.sweep > last_loss;
        ck_assert_int_eq(take(version, mark).has_covered, is_whole);
        ck_assert_int_eq(eu()->time, is_whole ? version : covered_before);
        ck_assert_int_le(eu()->sweep, mark.sweep);
    }
}
END_TEST

static bool keeps_entries(int64_t version)
{
    struct arrival arrival = row_arrival("eu", 7, version, "Bergen");
    struct admission admission = admit_all(&build, &arrival, 1);
    bool keeps = admission.changes.items[0].keeps_entries;

    free(admission.changes.items);
    arrival_finish(&arrival);
    restart(&build);
    return keeps;
}

START_TEST(entries_are_kept_only_while_no_refill_runs)
{
    struct mark refilling = covering(5);

    refilling.is_refilling = true;
    take(20, covering(5));
    ck_assert(keeps_entries(21));
    take(22, refilling);
    ck_assert(!keeps_entries(24));
    ck_assert(take(25, covering(23)).has_covered);
    ck_assert(keeps_entries(26));
}
END_TEST

START_TEST(a_refill_that_began_unannounced_is_not_swept_after)
{
    take(20, covering(5));
    ck_assert(keeps_entries(24));
    ck_assert(!take(25, covering(23)).has_covered);
    ck_assert(eu()->sweep == 5 && eu()->floor == 25);
    ck_assert(take(40, covering(30)).has_covered);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, nothing_is_covered_before_the_first_refill_has_ended);
    tcase_add_test(tests, an_older_mark_changes_nothing);
    tcase_add_test(tests, a_mark_of_another_lineage_discards_the_covered_snapshots);
    tcase_add_test(tests, entries_are_kept_only_while_no_refill_runs);
    tcase_add_test(tests, a_refill_that_began_unannounced_is_not_swept_after);
    tcase_add_test(tests, the_earlier_time_stands_until_a_new_sweep_has_run);
    tcase_add_test(tests, a_build_without_history_needs_a_refill_that_begins_after_its_first_mark);
    tcase_add_test(tests, a_mark_covers_nothing_while_a_column_is_pending);
    add_table_test(tests, a_mismatch_is_named_and_needs_a_refill_once_it_is_undone, mismatches);
    tcase_add_loop_test(tests, a_mark_covers_only_after_a_whole_refill_and_no_loss_since, 0, 100);
}
