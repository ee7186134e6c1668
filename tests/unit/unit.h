#pragma once

/* What the unit tests share. */

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail /* libcore has its own */

#include "libcore/base/buffer.h"
#include "libcore/base/map.h"

#define TEST(name) static void name(UNUSED void **state)

static inline void need_x86(void)
{
#ifndef __x86_64__
    skip();
#endif
}

/* The same numbers on every run. */
static inline uint64_t random_below(uint64_t limit)
{
    static uint64_t count;
    return hash_mix(20240229, count++) % (limit ?: 1);
}

/* Changes a few bytes of a sound input, or cuts it short. The result ends with a NUL. */
static inline void mangle(struct buffer *out, const void *bytes, size_t size)
{
    out->size = 0;
    buffer_add(out, bytes, size);
    for (uint64_t left = 1 + random_below(3); left > 0 && out->size; left--) {
        const size_t at = random_below(out->size);
        if (random_below(4) == 0)
            out->size = at;
        else if (random_below(2))
            out->data[at] = out->data[random_below(out->size)];
        else
            out->data[at] = (char)random_below(256);
    }
    buffer_text(out);
}
