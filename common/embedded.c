#include "common/embedded.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *embedded_text(const char *path)
{
    for (const struct embedded_file *file = embedded_files; file->path; file++)
        if (strcmp(file->path, path) == 0)
            return file->text;
    fprintf(stderr, "outdex: %s was left out of this build\n", path);
    abort();
}
