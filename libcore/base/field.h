#pragma once

/* Numbers in a copy of a structure whose layout is known only at run time. */

#include <stdint.h>
#include <string.h>

/* An unsigned one of `size` bytes, 8 at most. Every ABI of ours is little-endian. */
static inline uint64_t field_number(const char *bytes, size_t offset, size_t size)
{
    uint64_t number = 0;
    memcpy(&number, bytes + offset, size);
    return number;
}
