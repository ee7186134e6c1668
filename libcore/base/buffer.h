#pragma once

/* A growable run of bytes. A zeroed one is empty. */

#include <string.h>

#include "libcore/base/macros.h"

struct buffer {
    char *data;
    size_t size, capacity;
};

void buffer_free(struct buffer *buffer);
#define AUTO_BUFFER CLEANUP(buffer_free)

void buffer_grow(struct buffer *buffer, size_t extra);

/* Room for `extra` bytes and a NUL at the end; the caller adds to `size` what it used. */
static inline char *buffer_reserve(struct buffer *buffer, size_t extra)
{
    if (!buffer->data || buffer->capacity - buffer->size <= extra)
        buffer_grow(buffer, extra);
    return buffer->data + buffer->size;
}

static inline void buffer_add(struct buffer *buffer, const void *bytes, size_t size)
{
    if (size)
        memcpy(buffer_reserve(buffer, size), bytes, size);
    buffer->size += size;
}

static inline void buffer_add_char(struct buffer *buffer, char c)
{
    *buffer_reserve(buffer, 1) = c;
    buffer->size++;
}

static inline void buffer_add_text(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, text, strlen(text));
}

/* The contents with a NUL after them, valid until the buffer changes. */
static inline char *buffer_text(struct buffer *buffer)
{
    *buffer_reserve(buffer, 0) = '\0';
    return buffer->data;
}

static inline void buffer_add_repeated(struct buffer *buffer, char c, size_t count)
{
    /* A fixed size needs no call, and padding is mostly short. */
    enum { SHORT = 16 };
    if (count <= SHORT)
        memset(buffer_reserve(buffer, SHORT), c, SHORT);
    else
        memset(buffer_reserve(buffer, count), c, count);
    buffer->size += count;
}

/* Numbers, padded with zeros to `digits`. These avoid printf, whose cost shows in a trace. */
void buffer_add_unsigned(struct buffer *buffer, uint64_t number, int digits);
void buffer_add_signed(struct buffer *buffer, int64_t number);
void buffer_add_hex(struct buffer *buffer, uint64_t number, int digits);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF(2);
/* Replaces the contents, which no argument may point into, and yields them as a text. */
#define buffer_format(buffer, ...)                                                                 \
    ((buffer)->size = 0, buffer_printf(buffer, __VA_ARGS__), buffer_text(buffer))
/* Removes the first `size` bytes. */
void buffer_consume(struct buffer *buffer, size_t size);
