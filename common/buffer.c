#include "common/buffer.h"

#include <stdarg.h>
#include <stdio.h>

void buffer_grow(struct buffer *buffer, size_t more)
{
    size_t needed = buffer->length + more + 1;

    if (buffer->data && needed <= buffer->capacity)
        return;
    buffer->capacity = needed + needed / 2;
    buffer->data = reallocate(buffer->data, buffer->capacity, 1);
}

struct bytes number_text(char digits[static NUMBER_DIGITS], int64_t number)
{
    size_t first = NUMBER_DIGITS;

    do
        digits[--first] = (char)('0' + number % 10);
    while ((number /= 10) > 0);
    return (struct bytes){digits + first, NUMBER_DIGITS - first};
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    size_t length = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    buffer_grow(buffer, length);
    va_start(arguments, format);
    vsnprintf(buffer->data + buffer->length, length + 1, format, arguments);
    va_end(arguments);
    buffer->length += length;
}

void buffer_truncate(struct buffer *buffer, size_t length)
{
    buffer->length = length;
    if (buffer->data)
        buffer->data[length] = '\0';
}

void buffer_finish(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}
