#include "cli/failure.h"

#include <stdio.h>

void print_failure(const char *path, const struct error *error)
{
    if (!*error->message)
        return;
    fflush(stdout);
    if (error->line)
        fprintf(stderr, "outdex: %s, line %d: %s\n", path, error->line, error->message);
    else
        fprintf(stderr, "outdex: %s\n", error->message);
    if (*error->remedy)
        fprintf(stderr, "  %s%s\n", error->remedy, error->remedy[strlen(error->remedy) - 1] == '.' ? "" : ".");
}

static int by_line(const void *one, const void *other)
{
    const struct error *first = one, *second = other;

    return first->line != second->line ? first->line - second->line : strcmp(first->message, second->message);
}

void print_mistakes(const char *path, struct mistakes mistakes)
{
    if (mistakes.count)
        qsort(mistakes.items, mistakes.count, sizeof *mistakes.items, by_line);
    each (mistake, mistakes)
        print_failure(path, mistake);
}
