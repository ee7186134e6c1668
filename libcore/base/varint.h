#pragma once

/* Unsigned numbers in seven bits a byte, lowest first; a set top bit means that more follow. */

#include "libcore/base/buffer.h"

enum { MAX_VARINT_SIZE = 10 };

/* Returns where it ends. */
static inline char *varint_put(char *out, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *out++ = (char)(number | 0x80);
    *out++ = (char)number;
    return out;
}

static inline void varint_add(struct buffer *out, uint64_t number)
{
    char *start = buffer_reserve(out, MAX_VARINT_SIZE);
    out->size += (size_t)(varint_put(start, number) - start);
}

/* Untrusted bytes being read. After the first overrun, everything reads as zero or NULL. */
struct bytes {
    const char *next, *end;
    bool damaged;
};

static inline struct bytes bytes_of(const void *data, size_t size)
{
    return (struct bytes){data, size ? (const char *)data + size : data};
}

static inline const char *bytes_take(struct bytes *bytes, uint64_t size)
{
    bytes->damaged |= size > (uint64_t)(bytes->end - bytes->next);
    if (bytes->damaged) {
        bytes->next = bytes->end;
        return NULL;
    }
    bytes->next += size;
    return bytes->next - size;
}

static inline uint64_t varint_take(struct bytes *bytes)
{
    uint64_t number = 0;
    const char *next = bytes->next;
    for (unsigned shift = 0; shift < 64 && next != bytes->end; shift += 7) {
        const char byte = *next++;
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (!(byte & 0x80)) {
            bytes->next = next;
            return number;
        }
    }
    bytes_take(bytes, UINT64_MAX);
    return 0;
}
