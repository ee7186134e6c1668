#include "libcore/base/buffer.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "libcore/base/alloc.h"

enum { MIN_CAPACITY = 128, MAX_DIGITS = 20 };

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

void buffer_grow(struct buffer *buffer, size_t extra)
{
    buffer->capacity = MAX(buffer->size + extra + MIN_CAPACITY, buffer->capacity * 2);
    buffer->data = alloc_resize(buffer->data, buffer->capacity, 1);
}

void buffer_add_unsigned(struct buffer *buffer, uint64_t number, int digits)
{
    size_t size = 1;
    for (uint64_t limit = 10; size < MAX_DIGITS && number >= limit; limit *= 10)
        size++;
    size = MAX(size, (size_t)CLAMP(digits, 1, MAX_DIGITS));
    char *text = buffer_reserve(buffer, size);
    buffer->size += size;
    for (; size > 0; number /= 10)
        text[--size] = (char)('0' + number % 10);
}

void buffer_add_signed(struct buffer *buffer, int64_t number)
{
    if (number < 0)
        buffer_add_char(buffer, '-');
    buffer_add_unsigned(buffer, number < 0 ? -(uint64_t)number : (uint64_t)number, 1);
}

void buffer_add_hex(struct buffer *buffer, uint64_t number, int digits)
{
    const int needed = (67 - __builtin_clzll(number | 1)) / 4;
    size_t size = (size_t)CLAMP(digits, needed, MAX_DIGITS);
    char *text = buffer_reserve(buffer, size);
    buffer->size += size;
    for (; size > 0; number >>= 4)
        text[--size] = "0123456789abcdef"[number & 15];
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    for (size_t size = 0;;) {
        char *end = buffer_reserve(buffer, size);
        const size_t room = buffer->capacity - buffer->size;
        va_list arguments;
        va_start(arguments, format);
        const int needed = vsnprintf(end, room, format, arguments);
        va_end(arguments);
        size = (size_t)MAX(needed, 0);
        if (size < room) {
            buffer->size += size;
            return;
        }
    }
}

void buffer_consume(struct buffer *buffer, size_t size)
{
    assert(size <= buffer->size);
    buffer->size -= size;
    if (size)
        memmove(buffer->data, buffer->data + size, buffer->size);
}
