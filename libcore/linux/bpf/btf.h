#pragma once

/*
 * Finds the offsets of structure members in the running kernel's BTF. libbpf would copy and index
 * all of the kernel's types for that, which takes most of a short run's time and memory.
 */

#include "libcore/base/macros.h"

struct btf_lookup {
    const char *structure, *member;
    uint32_t *offset; /* in bytes */
};

/* False unless all are found. */
bool btf_find_offsets(const struct btf_lookup *lookups, size_t count);
