#include "tests/unit/config_text.h"

#include <sys/mman.h>
#include <unistd.h>

struct config *config_from_bytes(const void *bytes, size_t size, struct error *error)
{
    int file = memfd_create("outdex.yaml", 0);

    if (file < 0 || write(file, bytes, size) != (ssize_t)size)
        abort();
    AUTO_FREE char *path = text_format("/proc/self/fd/%d", file);
    struct config *config = config_load(path, error);
    close(file);
    return config;
}
