#pragma once

/* Keeps one copy of each distinct run of bytes, numbered from 0. A zeroed one is empty. */

#include "libcore/base/map.h"
#include "libcore/base/vec.h"

struct interned {
    void *bytes; /* aligned, followed by a NUL, and in place until the pool is freed */
    size_t size;
};

struct intern_pool {
    VEC(struct interned) entries;
    struct map by_hash;
};

void intern_free(struct intern_pool *pool);
bool intern_has(const struct intern_pool *pool, const void *bytes, size_t size);
/* The index of these bytes in `entries`. */
uint32_t intern(struct intern_pool *pool, const void *bytes, size_t size);
/* The pool's copy of a text: equal texts give equal pointers, and NULL gives NULL. */
const char *intern_text(struct intern_pool *pool, const char *text);
