#pragma once

/*
 * Recognises what glibc keeps at the edges of the memory that it maps. The bytes are untrusted, and
 * only a header whose every field agrees is believed.
 */

#include "libcore/linux/proc/region.h"

struct memory_shape {
    unsigned word_size;
    uint64_t page_size;
};

enum {
    GLIBC_HEADER_SIZE = 40,
    GLIBC_DESCRIPTOR_SIZE = 1024,
    GLIBC_LEAST_BLOCK = 128 << 10, /* the least that malloc maps apart, unless it is told to */
};

/* The size, and the alignment, of each heap of an arena other than the main one. */
uint64_t glibc_heap_size(struct memory_shape shape);
/* From the header at such an address, which is not in hugetlb memory: that of its arena, or 0. */
uint64_t glibc_find_arena(struct memory_shape shape, uint64_t address, const void *header);
/* From the header at the start of a page: the size of a block that is mapped apart, or 0. */
uint64_t glibc_find_block(struct memory_shape shape, const void *header);

struct stack_bounds {
    uint64_t start, guard_end, end; /* all 0 if they are unknown */
};

/*
 * From the bytes at a thread's robust list, which lies in its descriptor at the top of its stack.
 */
struct stack_bounds glibc_find_stack(struct memory_shape shape, uint64_t address,
                                     const void *descriptor);
