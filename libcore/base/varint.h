#pragma once

/* Unsigned numbers in seven bits a byte, lowest first; a set top bit means that more follow. */

#include "libcore/base/buffer.h"

static inline void varint_add(struct buffer *out, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        buffer_add_char(out, (char)(number | 0x80));
    buffer_add_char(out, (char)number);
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
    for (unsigned shift = 0; shift < 64; shift += 7) {
        const char *byte = bytes_take(bytes, 1);
        if (!byte)
            return 0;
        number |= (uint64_t)(*byte & 0x7f) << shift;
        if (!(*byte & 0x80))
            return number;
    }
    bytes_take(bytes, UINT64_MAX);
    return 0;
}
