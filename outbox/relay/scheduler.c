#include "outbox/relay/scheduler.h"

#include "common/clock.h"
#include "outbox/sink/batch.h"
#include "outbox/timing.h"

struct scheduler scheduler_start(int64_t rows_per_second, int64_t now)
{
    return (struct scheduler){.rows_per_second = rows_per_second,
                              .paid_until = now,
                              .changed_at = now,
                              .shortest_cycle_ms = INT32_MAX,
                              .must_cycle = true,
                              .covered_at = now - LONGEST_MARKS_PAUSE_MS,
                              .acknowledged_at = now - LONGEST_MARKS_PAUSE_MS};
}

/* The time that some rows use up under backfill_rate, rounded up. */
static int64_t cost_ms(const struct scheduler *scheduler, int64_t rows)
{
    return (rows * 1000 + scheduler->rows_per_second - 1) / scheduler->rows_per_second;
}

static bool is_limited(const struct scheduler *scheduler, const struct job *job)
{
    return job->is_metered && scheduler->rows_per_second > 0;
}

static int64_t may_run_at(const struct scheduler *scheduler, const struct job *job)
{
    if (!is_limited(scheduler, job))
        return job->ready_at;
    return greatest(job->ready_at, scheduler->paid_until + greatest(SHORTEST_METERED_MS, cost_ms(scheduler, 1)));
}

/* Time earns rows only while some metered job has work, and only up to a limit. */
static void limit_savings(struct scheduler *scheduler, const struct job *jobs, size_t count, int64_t now)
{
    bool has_work = false;

    for (size_t i = 0; i < count && !has_work; i++)
        has_work = jobs[i].is_metered && jobs[i].ready_at != JOB_NEVER;
    scheduler->paid_until = greatest(scheduler->paid_until, has_work ? now - LONGEST_METERED_MS : now);
}

static struct decision give_slice(struct scheduler *scheduler, struct job *jobs, size_t chosen, int64_t now)
{
    int64_t earned = scheduler->rows_per_second * (now - scheduler->paid_until) / 1000;

    jobs[chosen].last_slice = ++scheduler->slices;
    return (struct decision){ACTION_JOB, scheduler->window_ends_at, chosen,
                             .most_rows = is_limited(scheduler, &jobs[chosen]) ? earned : INT32_MAX};
}

struct decision scheduler_next(struct scheduler *scheduler, struct job *jobs, size_t count, bool has_news, int64_t now)
{
    int64_t wake_at = scheduler->cycle_due_at;
    size_t chosen = count;

    limit_savings(scheduler, jobs, count, now);
    for (size_t i = 0; i < count; i++) {
        int64_t ready_at = may_run_at(scheduler, &jobs[i]);

        wake_at = least(wake_at, ready_at);
        if (ready_at <= now && (chosen == count || jobs[i].last_slice < jobs[chosen].last_slice))
            chosen = i;
    }

    if (!scheduler->must_cycle && chosen < count && now < scheduler->window_ends_at)
        return give_slice(scheduler, jobs, chosen, now);
    if (scheduler->must_cycle || wake_at <= now || scheduler_wants_cover(scheduler, has_news, now))
        return (struct decision){.action = ACTION_CYCLE};
    scheduler->must_cycle = true;
    return (struct decision){ACTION_PAUSE, wake_at, .wakes_on_change = !scheduler->had_changes};
}

static int64_t busy_pause(const struct scheduler *scheduler, int64_t changes, int64_t cycle_us)
{
    int64_t allowed_ms = greatest(changes / CHANGES_FOR_EACH_MS - scheduler->shortest_cycle_ms, 0);

    if (changes >= BATCH_RECORDS)
        return 0;
    return least(least(BUSY_PAUSE_FACTOR * cycle_us / 1000, allowed_ms), LONGEST_BUSY_PAUSE_MS);
}

static int64_t idle_pause(int64_t idle_ms)
{
    return least(1 + idle_ms / IDLE_PAUSE_SHARE, LONGEST_IDLE_PAUSE_MS);
}

void scheduler_note_cycle(struct scheduler *scheduler, int64_t changes, int64_t cycle_us, int64_t now)
{
    if (changes) {
        scheduler->changed_at = now;
        scheduler->shortest_cycle_ms = least(scheduler->shortest_cycle_ms, cycle_us / 1000);
    }
    /* The pause shortens at once, but lengthens by only a millisecond for each cycle. Otherwise one slow cycle, as when
     * a broker collects garbage, would delay the next changes even more. */
    scheduler->busy_pause_ms = least(busy_pause(scheduler, changes, cycle_us), scheduler->busy_pause_ms + 1);
    scheduler->had_changes = changes > 0;
    scheduler->must_cycle = false;
    scheduler->cycle_due_at = now + (changes ? scheduler->busy_pause_ms : idle_pause(now - scheduler->changed_at));
    scheduler->window_ends_at = now + JOB_WINDOW_MS;
}

void scheduler_note_job(struct scheduler *scheduler, const struct job *job, int64_t rows)
{
    if (is_limited(scheduler, job))
        scheduler->paid_until += cost_ms(scheduler, rows);
}

bool scheduler_should_lag(size_t table_count, int64_t cycle_us, int64_t table_us)
{
    return table_count > 1 && cycle_us > LONG_CYCLE_US && table_us * LAGGING_SHARE >= cycle_us;
}

bool scheduler_is_cover_stale(const struct scheduler *scheduler, int64_t stamp_us, int64_t now)
{
    int64_t stamp_pause_ms = least(stamp_us * STAMP_SHARE / 1000, LONGEST_STAMP_PAUSE_MS);

    return now - scheduler->covered_at >=
           greatest(COVERING_MARK_MS, greatest(scheduler->marks_pause_ms, stamp_pause_ms));
}

/* When a client is waiting on a token, the mark is sent at once instead of after the usual pause. */
bool scheduler_wants_cover(const struct scheduler *scheduler, bool has_news, int64_t now)
{
    return scheduler->owes_token || (has_news && now - scheduler->acknowledged_at >= scheduler->marks_pause_ms);
}

/* Marks for all tables let the source forget the changes that have been published. So they are also sent in the middle
 * of a long cycle, and while capture is slow to give the snapshot that was asked for. */
enum marks scheduler_marks(const struct scheduler *scheduler, bool has_more, bool has_snapshot, bool has_news,
                           int64_t now)
{
    int64_t unacknowledged_ms = now - scheduler->acknowledged_at;

    if (has_more)
        return unacknowledged_ms >= greatest(COVERING_MARK_MS, scheduler->marks_pause_ms) ? MARKS_FOR_ALL
                                                                                          : MARKS_BACKLOG;
    if (!scheduler_wants_cover(scheduler, has_news, now))
        return MARKS_LIVE;
    if (has_snapshot)
        return MARKS_COVERING;
    return unacknowledged_ms >= scheduler->marks_pause_ms + 2 * (int64_t)COVERING_MARK_MS ? MARKS_FOR_ALL : MARKS_LIVE;
}

void scheduler_note_marks(struct scheduler *scheduler, enum marks marks, int64_t began, int64_t now)
{
    if (marks >= MARKS_FOR_ALL) {
        scheduler->acknowledged_at = now;
        scheduler->marks_pause_ms =
            least(MARKS_PAUSE_FACTOR * greatest(now - began - NEGLIGIBLE_MARKS_MS, 0), LONGEST_MARKS_PAUSE_MS);
    }
    if (marks == MARKS_COVERING) {
        scheduler->covered_at = now;
        scheduler->owes_token = false;
    }
}

void scheduler_note_lag(struct scheduler *scheduler, bool is_any_catching_up)
{
    if (is_any_catching_up) {
        scheduler->owes_token_after_lag |= scheduler->owes_token;
    } else {
        scheduler->owes_token |= scheduler->owes_token_after_lag;
        scheduler->owes_token_after_lag = false;
    }
}

void scheduler_note_token(struct scheduler *scheduler)
{
    scheduler->owes_token = true;
}
