/* The daemon's threads, and waits that end early when the daemon is asked to stop. */
#pragma once

#include "common/memory.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

struct task;

/* Runs `work` on a new thread. Takes a copy of `name`. */
struct task *task_start(const char *name, void (*work)(void *), void *argument);
/* Waits for the work to return, and frees the task. Accepts NULL. */
void task_join(struct task *task);
/* Joins a plain pthread. Returns false if it is still running after `seconds`. */
bool thread_join_within(pthread_t thread, int seconds);

/* Tells the watchdog that the calling task has not hung. task_join() and the waits below call it themselves. */
void task_keep_alive(void);
/* Returns the name of a task that has not called task_keep_alive() for two minutes, or NULL. The caller frees it. */
char *task_find_hung(void);

/* Call this before stop_request() can be used. A command that never calls it is simply killed by a signal. */
void stop_enable(void);
void stop_request(void);
bool stop_requested(void);
/* For a command's --timeout: from this time on clock_ms(), all waits end as they do after stop_request(). */
void stop_at(int64_t deadline);
bool stop_is_timed(void);

/* Returns false if asked to stop. */
bool task_sleep(int64_t milliseconds);
/* Waits for poll(2) events on `descriptor`, and returns them. Returns 0 at the deadline, which is on clock_ms(), or if
 * asked to stop. */
int task_await(int descriptor, short events, int64_t deadline);
