#include "common/config/reload.h"

bool config_has_changed(const char *path, struct stat *seen)
{
    struct stat now;

    if (stat(path, &now) != 0 || !S_ISREG(now.st_mode) ||
        (now.st_ino == seen->st_ino && now.st_size == seen->st_size && now.st_ctim.tv_sec == seen->st_ctim.tv_sec &&
         now.st_ctim.tv_nsec == seen->st_ctim.tv_nsec))
        return false;
    *seen = now;
    return true;
}
