/* The scheduler drives a simulated relay, whose jobs never run out of work. */
#include "common/clock.h"
#include "outbox/relay/scheduler.h"
#include "outbox/sink/batch.h"
#include "outbox/timing.h"
#include "tests/unit/unit.h"

enum {
    MOST_JOBS = 40,
    START = 1000000,
    MINUTE_MS = 60000,
};

struct simulation {
    struct scheduler scheduler;
    struct job jobs[MOST_JOBS];
    size_t count;
    int64_t step_ms[MOST_JOBS]; /* what one read of the job takes. It reads up to 1,000 rows */
    int64_t cycle_ms, changes;  /* of each cycle */

    int64_t now, cycled_at, longest_gap_ms, cycles;
    int64_t slices[MOST_JOBS], rows[MOST_JOBS];
};

static struct simulation simulation_of(size_t count, int64_t rows_per_second)
{
    struct simulation simulation = {scheduler_start(rows_per_second, START), .count = count, .cycle_ms = 1,
                                    .now = START, .cycled_at = START};

    for (size_t i = 0; i < count; i++) {
        simulation.jobs[i].is_metered = true;
        simulation.step_ms[i] = 1 + (int64_t)i * 37 % READ_MS;
    }
    return simulation;
}

/* Like a refill, it reads until its time or its rows are used up. */
static void run_job(struct simulation *simulation, struct decision decision)
{
    int64_t rows = 0;

    ck_assert_int_gt(decision.most_rows, 0);
    ck_assert_int_le(simulation->jobs[decision.job].ready_at, simulation->now);
    do {
        rows += least(decision.most_rows - rows, 1000);
        simulation->now += simulation->step_ms[decision.job];
    } while (rows < decision.most_rows && simulation->now < decision.until);
    simulation->slices[decision.job]++;
    simulation->rows[decision.job] += rows;
    scheduler_note_job(&simulation->scheduler, &simulation->jobs[decision.job], rows);
}

static void run_for(struct simulation *simulation, int64_t milliseconds)
{
    for (int64_t end = simulation->now + milliseconds; simulation->now < end;) {
        struct decision decision =
            scheduler_next(&simulation->scheduler, simulation->jobs, simulation->count, false, simulation->now);

        if (decision.action == ACTION_JOB) {
            run_job(simulation, decision);
        } else if (decision.action == ACTION_PAUSE) {
            ck_assert_int_gt(decision.until, simulation->now);
            simulation->now = decision.until;
        } else {
            simulation->longest_gap_ms = greatest(simulation->longest_gap_ms, simulation->now - simulation->cycled_at);
            simulation->cycled_at = simulation->now += simulation->cycle_ms;
            simulation->cycles++;
            scheduler_note_cycle(&simulation->scheduler, simulation->changes, 1000 * simulation->cycle_ms,
                                 simulation->now);
        }
    }
}

static int64_t total(const int64_t *numbers, size_t count)
{
    int64_t sum = 0;

    for (size_t i = 0; i < count; i++)
        sum += numbers[i];
    return sum;
}

static void assert_equal_slices(const struct simulation *simulation)
{
    for (size_t i = 0; i < simulation->count; i++) {
        ck_assert_int_gt(simulation->slices[i], 0);
        ck_assert_int_le(llabs(simulation->slices[i] - simulation->slices[0]), 1);
    }
}

static const int64_t rates[] = {0, 3, 200, 50000};

START_TEST(every_job_gets_a_slice_before_any_gets_two)
{
    struct simulation simulation = simulation_of(MOST_JOBS, rates[_i]);

    run_for(&simulation, MINUTE_MS);
    assert_equal_slices(&simulation);
}
END_TEST

START_TEST(jobs_delay_a_change_by_at_most_a_window_and_a_read)
{
    struct simulation simulation = simulation_of(MOST_JOBS, rates[_i]);

    run_for(&simulation, MINUTE_MS);
    ck_assert_int_le(simulation.longest_gap_ms, JOB_WINDOW_MS + READ_MS);
}
END_TEST

START_TEST(a_flood_of_changes_starves_no_job)
{
    struct simulation simulation = simulation_of(MOST_JOBS, 0);

    simulation.cycle_ms = 900;
    simulation.changes = 10 * (int64_t)BATCH_RECORDS;
    scheduler_note_token(&simulation.scheduler);
    run_for(&simulation, MINUTE_MS);
    assert_equal_slices(&simulation);
}
END_TEST

START_TEST(a_job_that_has_waited_goes_first)
{
    struct simulation simulation = simulation_of(MOST_JOBS, 0);

    simulation.jobs[7].ready_at = START + MINUTE_MS;
    run_for(&simulation, MINUTE_MS);
    ck_assert_int_eq(simulation.slices[7], 0);
    run_for(&simulation, JOB_WINDOW_MS);
    ck_assert_int_eq(simulation.slices[7], 1);
}
END_TEST

START_TEST(all_metered_jobs_share_the_rate)
{
    struct simulation simulation = simulation_of(5, rates[_i]);

    for (size_t i = 0; i < simulation.count; i++)
        simulation.step_ms[i] = 2;
    run_for(&simulation, MINUTE_MS);
    ck_assert_int_le(total(simulation.rows, 5), 60 * rates[_i]);
    ck_assert_int_ge(total(simulation.rows, 5), 57 * rates[_i]);
}
END_TEST

START_TEST(an_unmetered_job_neither_uses_the_rate_nor_waits_for_it)
{
    struct simulation simulation = simulation_of(2, 200);

    simulation.jobs[1].is_metered = false;
    run_for(&simulation, MINUTE_MS);
    ck_assert_int_ge(simulation.rows[0], 57 * INT64_C(200));
    ck_assert_int_gt(simulation.rows[1], 100 * simulation.rows[0]);
}
END_TEST

START_TEST(no_rows_are_saved_up_while_there_is_no_work)
{
    struct simulation simulation = simulation_of(1, 1000);

    simulation.jobs[0].ready_at = JOB_NEVER;
    run_for(&simulation, MINUTE_MS);
    simulation.jobs[0].ready_at = 0;
    run_for(&simulation, 100);
    ck_assert_int_le(simulation.rows[0], 100 + LONGEST_IDLE_PAUSE_MS);
}
END_TEST

START_TEST(an_idle_relay_polls_seldom_but_steadily)
{
    struct simulation simulation = simulation_of(0, 0);

    run_for(&simulation, MINUTE_MS);
    ck_assert_int_eq(simulation.longest_gap_ms, LONGEST_IDLE_PAUSE_MS);
    ck_assert_int_lt(simulation.cycles, MINUTE_MS / LONGEST_IDLE_PAUSE_MS + 100);
}
END_TEST

/* The first cycle finds one change, on idle servers. */
static int64_t pause_at_distance(int64_t first_cycle_us, int cycles, int64_t changes, int64_t cycle_us)
{
    struct scheduler scheduler = scheduler_start(0, START);

    scheduler_note_cycle(&scheduler, 1, first_cycle_us, START);
    for (int i = 0; i < cycles; i++)
        scheduler_note_cycle(&scheduler, changes, cycle_us, START);
    struct decision decision = scheduler_next(&scheduler, NULL, 0, false, START);
    return decision.action == ACTION_PAUSE ? decision.until - START : 0;
}

static int64_t pause_after(int cycles, int64_t changes, int64_t cycle_us)
{
    return pause_at_distance(300, cycles, changes, cycle_us);
}

START_TEST(round_trips_to_distant_servers_count_as_part_of_the_pause)
{
    ck_assert_int_gt(pause_after(50, 20, 11000), 0);
    ck_assert_int_eq(pause_at_distance(11000, 50, 20, 11000), 0);
    ck_assert_int_eq(pause_at_distance(11000, 50, 200, 15000), LONGEST_BUSY_PAUSE_MS);
}
END_TEST

START_TEST(a_busy_relay_pauses_longer_on_slow_servers)
{
    ck_assert_int_gt(pause_after(50, 100, 1000), 0);
    ck_assert_int_gt(pause_after(50, 100, 3000), pause_after(50, 100, 1000));
    ck_assert_int_eq(pause_after(50, 100, 500000), LONGEST_BUSY_PAUSE_MS);
}
END_TEST

START_TEST(single_changes_a_backlog_and_one_slow_cycle_cause_no_long_pause)
{
    ck_assert_int_eq(pause_after(50, 1, 3000), 0);
    ck_assert_int_eq(pause_after(50, 100000, 500000), 0);
    ck_assert_int_le(pause_after(1, 100, 500000), 1);
}
END_TEST

START_TEST(a_token_gets_its_mark_at_once_and_other_news_waits_for_slow_marks)
{
    struct scheduler scheduler = scheduler_start(0, START);
    int64_t now = START + 1100;

    scheduler_note_marks(&scheduler, MARKS_COVERING, START, now);
    scheduler_note_cycle(&scheduler, 0, 0, now);
    ck_assert_int_eq(scheduler_marks(&scheduler, false, true, true, now), MARKS_LIVE);
    ck_assert_int_eq(scheduler_next(&scheduler, NULL, 0, true, now).action, ACTION_PAUSE);
    ck_assert_int_eq(scheduler_marks(&scheduler, false, true, true, now + 3000), MARKS_COVERING);

    scheduler_note_token(&scheduler);
    scheduler_note_cycle(&scheduler, 0, 0, now);
    ck_assert_int_eq(scheduler_next(&scheduler, NULL, 0, false, now).action, ACTION_CYCLE);
    ck_assert_int_eq(scheduler_marks(&scheduler, false, true, false, now), MARKS_COVERING);
}
END_TEST

START_TEST(a_token_gets_marks_again_when_the_lagging_tables_have_caught_up)
{
    struct scheduler scheduler = scheduler_start(0, START);
    int64_t now = START + 1100;

    scheduler_note_token(&scheduler);
    scheduler_note_lag(&scheduler, true);
    scheduler_note_marks(&scheduler, MARKS_COVERING, START, now);
    scheduler_note_lag(&scheduler, true);
    ck_assert(!scheduler_wants_cover(&scheduler, true, now));

    scheduler_note_lag(&scheduler, false);
    ck_assert(scheduler_wants_cover(&scheduler, true, now));

    scheduler_note_marks(&scheduler, MARKS_COVERING, START, now);
    scheduler_note_lag(&scheduler, true);
    scheduler_note_lag(&scheduler, false);
    ck_assert(!scheduler_wants_cover(&scheduler, true, now));
}
END_TEST

START_TEST(changes_are_acknowledged_even_while_no_snapshot_can_be_covered)
{
    struct scheduler scheduler = scheduler_start(0, START);

    scheduler_note_marks(&scheduler, MARKS_COVERING, START, START);
    ck_assert_int_eq(scheduler_marks(&scheduler, true, true, true, START + 10), MARKS_BACKLOG);
    ck_assert_int_eq(scheduler_marks(&scheduler, true, true, true, START + COVERING_MARK_MS), MARKS_FOR_ALL);
    ck_assert_int_eq(scheduler_marks(&scheduler, false, false, true, START + 10), MARKS_LIVE);
    ck_assert_int_eq(scheduler_marks(&scheduler, false, false, true, START + 3000), MARKS_FOR_ALL);
}
END_TEST

START_TEST(only_a_table_that_makes_a_cycle_long_for_others_lags)
{
    ck_assert(scheduler_should_lag(2, LONG_CYCLE_US + 1, LONG_CYCLE_US));
    ck_assert(!scheduler_should_lag(1, LONG_CYCLE_US + 1, LONG_CYCLE_US));
    ck_assert(!scheduler_should_lag(2, LONG_CYCLE_US / 2, LONG_CYCLE_US / 2));
    ck_assert(!scheduler_should_lag(2, LONG_CYCLE_US + 1, 1000));
}
END_TEST

void add_tests(TCase *tests)
{
    add_table_test(tests, every_job_gets_a_slice_before_any_gets_two, rates);
    add_table_test(tests, jobs_delay_a_change_by_at_most_a_window_and_a_read, rates);
    tcase_add_test(tests, a_flood_of_changes_starves_no_job);
    tcase_add_test(tests, a_job_that_has_waited_goes_first);
    tcase_add_loop_test(tests, all_metered_jobs_share_the_rate, 1, COUNT_OF(rates));
    tcase_add_test(tests, an_unmetered_job_neither_uses_the_rate_nor_waits_for_it);
    tcase_add_test(tests, no_rows_are_saved_up_while_there_is_no_work);
    tcase_add_test(tests, an_idle_relay_polls_seldom_but_steadily);
    tcase_add_test(tests, round_trips_to_distant_servers_count_as_part_of_the_pause);
    tcase_add_test(tests, a_busy_relay_pauses_longer_on_slow_servers);
    tcase_add_test(tests, single_changes_a_backlog_and_one_slow_cycle_cause_no_long_pause);
    tcase_add_test(tests, a_token_gets_its_mark_at_once_and_other_news_waits_for_slow_marks);
    tcase_add_test(tests, a_token_gets_marks_again_when_the_lagging_tables_have_caught_up);
    tcase_add_test(tests, changes_are_acknowledged_even_while_no_snapshot_can_be_covered);
    tcase_add_test(tests, only_a_table_that_makes_a_cycle_long_for_others_lags);
}
