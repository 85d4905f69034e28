/* Preloaded into a server, it adds the number of seconds in the file $OUTDEX_CLOCK_FILE to the wall clock. libfaketime
 * would have to read its file on every call, which is not safe in PostgreSQL's signal handlers. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

static const volatile int64_t *seconds_ahead;
static int (*real_clock_gettime)(clockid_t, struct timespec *);

__attribute__((constructor)) static void start(void)
{
    const char *path = getenv("OUTDEX_CLOCK_FILE");
    int file = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;

    *(void **)&real_clock_gettime = dlsym(RTLD_NEXT, "clock_gettime");
    seconds_ahead = mmap(NULL, sizeof *seconds_ahead, PROT_READ, MAP_SHARED, file, 0);
    if (file < 0 || seconds_ahead == MAP_FAILED)
        abort();
    close(file);
}

static struct timespec now(void)
{
    struct timespec moment;

    if (!real_clock_gettime) /* Another library's constructor may come first. */
        start();
    real_clock_gettime(CLOCK_REALTIME, &moment);
    moment.tv_sec += *seconds_ahead;
    return moment;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the headers' names are reserved.
int gettimeofday(struct timeval *restrict value, void *restrict zone)
{
    struct timespec moment = now();

    (void)zone;
    *value = (struct timeval){moment.tv_sec, moment.tv_nsec / 1000};
    return 0;
}

time_t time(time_t *value)
{
    time_t seconds = now().tv_sec;

    if (value)
        *value = seconds;
    return seconds;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
