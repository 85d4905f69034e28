#include "common/task.h"

#include "common/clock.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/queue.h>

enum {
    KEEP_ALIVE_MS = 5000,
    /* Longer than any call that blocks without task_keep_alive(), such as a call into librdkafka or a DNS lookup. */
    LONGEST_SILENCE_MS = 120 * 1000,
};

struct task {
    char *name;
    pthread_t thread;
    void (*work)(void *);
    void *argument;
    _Atomic int64_t alive_at;
    LIST_ENTRY(task) link;
};

static LIST_HEAD(, task) running;
static pthread_mutex_t running_lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local struct task *current;
static atomic_bool stopping;
static int stop_event = -1;
static _Atomic int64_t stop_deadline = INT64_MAX;

static void *run_task(void *argument)
{
    current = argument;
    pthread_mutex_lock(&running_lock);
    LIST_INSERT_HEAD(&running, current, link);
    pthread_mutex_unlock(&running_lock);
    current->work(current->argument);
    pthread_mutex_lock(&running_lock);
    LIST_REMOVE(current, link);
    pthread_mutex_unlock(&running_lock);
    return NULL;
}

struct task *task_start(const char *name, void (*work)(void *), void *argument)
{
    struct task *task = allocate(1, sizeof *task);

    task->name = text_copy(name);
    task->work = work;
    task->argument = argument;
    task->alive_at = clock_ms();
    if (pthread_create(&task->thread, NULL, run_task, task) != 0) {
        fputs("outdex: cannot start a thread; raise the limit on processes\n", stderr);
        abort();
    }
    return task;
}

/* Waits one second at a time, so that suspending the whole process does not use up the timeout. */
bool thread_join_within(pthread_t thread, int seconds)
{
    for (struct timespec deadline; seconds > 0; seconds--) {
        clock_gettime(CLOCK_MONOTONIC, &deadline);
        deadline.tv_sec++;
        if (pthread_clockjoin_np(thread, NULL, CLOCK_MONOTONIC, &deadline) == 0)
            return true;
    }
    return false;
}

void task_join(struct task *task)
{
    if (!task)
        return;
    while (!thread_join_within(task->thread, KEEP_ALIVE_MS / 1000))
        task_keep_alive();
    free(task->name);
    free(task);
}

void task_keep_alive(void)
{
    if (current)
        current->alive_at = clock_ms();
}

char *task_find_hung(void)
{
    char *name = NULL;

    pthread_mutex_lock(&running_lock);
    for (struct task *task = LIST_FIRST(&running); task && !name; task = LIST_NEXT(task, link))
        if (clock_ms() - task->alive_at > LONGEST_SILENCE_MS)
            name = text_copy(task->name);
    pthread_mutex_unlock(&running_lock);
    return name;
}

void stop_enable(void)
{
    stop_event = eventfd(0, EFD_CLOEXEC);
}

void stop_request(void)
{
    stopping = true;
    eventfd_write(stop_event, 1);
}

bool stop_requested(void)
{
    return stopping || (stop_is_timed() && clock_ms() >= stop_deadline);
}

void stop_at(int64_t deadline)
{
    stop_deadline = deadline;
}

bool stop_is_timed(void)
{
    return stop_deadline != INT64_MAX;
}

int task_await(int descriptor, short events, int64_t deadline)
{
    struct pollfd watched[] = {{.fd = descriptor, .events = events}, {.fd = stop_event, .events = POLLIN}};

    while (!stop_requested()) {
        int64_t left = greatest(least(deadline, stop_deadline) - clock_ms(), 0);

        task_keep_alive();
        if (poll(watched, COUNT_OF(watched), (int)least(left, KEEP_ALIVE_MS)) > 0 && watched[0].revents)
            return watched[0].revents;
        if (clock_ms() >= deadline)
            break;
    }
    return 0;
}

bool task_sleep(int64_t milliseconds)
{
    task_await(-1, 0, clock_ms() + milliseconds);
    return !stop_requested();
}
