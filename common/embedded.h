/* Files that the build puts into the binary. */
#pragma once

#include <stddef.h>

struct embedded_file {
    const char *path; /* from the project's root */
    const char *text;
};

/* In order of path. The last has a NULL path. */
extern const struct embedded_file embedded_files[];
/* Changes whenever a file under sql/routines/ does. */
extern const char embedded_routines_digest[];

/* The file must exist. */
const char *embedded_text(const char *path);
