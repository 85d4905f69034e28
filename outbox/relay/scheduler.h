/* Decides what the relay does next. It touches no server and no clock: every time is passed in, in milliseconds.
 *
 * The relay alternates between two kinds of work:
 *   - A cycle publishes the changes that capture has found since the last one, and sends marks.
 *   - A job is work on one table that may take long: a refill, or catching up with a backlog. Between two cycles the
 *     jobs share a short window, so no job delays another table's change by much.
 *
 * Of the jobs that are ready, the one that has waited longest since its last time slice goes first. So every job gets a
 * slice before any other gets two, and none can starve. */
#pragma once

#include "outbox/publish/marks.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define JOB_NEVER INT64_MAX

/* The caller sets the first two before each decision, and leaves the third alone. */
struct job {
    int64_t ready_at; /* JOB_NEVER if it has nothing to do */
    bool is_metered;  /* its rows count towards backfill_rate */
    int64_t last_slice;
};

enum action {
    ACTION_CYCLE,
    ACTION_JOB,
    ACTION_PAUSE,
};

struct decision {
    enum action action;
    int64_t until;        /* the end of the job's time slice, or of the pause */
    size_t job;           /* its place among the jobs */
    int64_t most_rows;    /* that the job may read */
    bool wakes_on_change; /* the pause should end early if capture hears of a change */
};

struct scheduler {
    int64_t rows_per_second; /* backfill_rate; 0 is no limit */
    int64_t paid_until;      /* the metered rows so far have used up the time until then */
    int64_t slices, window_ends_at;
    int64_t cycle_due_at, changed_at, busy_pause_ms;
    int64_t shortest_cycle_ms; /* of the cycles that had changes */
    bool must_cycle, had_changes;

    int64_t covered_at, acknowledged_at;
    int64_t marks_pause_ms; /* between marks for all tables */
    bool owes_token;        /* a client is waiting, and no covering mark has followed its token yet */
    /* A token came while a table was catching up, so more covering marks are due when all tables have caught up. */
    bool owes_token_after_lag;
};

struct scheduler scheduler_start(int64_t rows_per_second, int64_t now);

/* `has_news` says that something has happened which the sink should hear of soon, such as the end of a refill. */
struct decision scheduler_next(struct scheduler *scheduler, struct job *jobs, size_t count, bool has_news, int64_t now);
/* Report the work when it is done. A pause needs no report. `cycle_us` is how long the cycle took. */
void scheduler_note_cycle(struct scheduler *scheduler, int64_t changes, int64_t cycle_us, int64_t now);
void scheduler_note_job(struct scheduler *scheduler, const struct job *job, int64_t rows);

/* The rest is for the decisions within a cycle. */

/* Whether a table that still has changes should leave the cycle, and catch up as a job. The times are those that the
 * cycle has taken so far, in all and for this table. */
bool scheduler_should_lag(size_t table_count, int64_t cycle_us, int64_t table_us);

/* Whether it is time for a covering mark even if there is no news. `stamp_us` is what reading the catalog stamp takes.
 */
bool scheduler_is_cover_stale(const struct scheduler *scheduler, int64_t stamp_us, int64_t now);
/* Whether the next marks should cover a snapshot. Capture must then be asked for one. */
bool scheduler_wants_cover(const struct scheduler *scheduler, bool has_news, int64_t now);
/* The marks to send after a page of changes. `has_more` says that the cycle has another page. */
enum marks scheduler_marks(const struct scheduler *scheduler, bool has_more, bool has_snapshot, bool has_news,
                           int64_t now);
void scheduler_note_marks(struct scheduler *scheduler, enum marks marks, int64_t began, int64_t now);
/* Call it before marks are chosen, and after a job. The marks of a table that is catching up do not cover a new token,
 * so the token gets marks again as soon as all such tables have caught up. */
void scheduler_note_lag(struct scheduler *scheduler, bool is_any_catching_up);
/* Call it when a page has a token, and again if covering marks were too early for that token. */
void scheduler_note_token(struct scheduler *scheduler);
