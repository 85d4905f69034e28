#include "common/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void *or_abort(void *block)
{
    if (!block) {
        fputs("outdex: out of memory\n", stderr);
        abort();
    }
    return block;
}

void *allocate(size_t count, size_t size)
{
    return or_abort(calloc(count ? count : 1, size));
}

void *reallocate(void *block, size_t count, size_t size)
{
    return or_abort(reallocarray(block, count ? count : 1, size));
}

char *text_copy(const char *text)
{
    return text ? or_abort(strdup(text)) : NULL;
}

char *text_format(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;

    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return or_abort(length < 0 ? NULL : text);
}

void text_replace(char **slot, const char *text)
{
    char *copy = text_copy(text);

    free(*slot);
    *slot = copy;
}
