#pragma once

/* The blocks that an allocator has handed out, and what else a walk of its arenas has found. */

#include "libcore/instruments/heap/model/alloc_log.h"
#include "libcore/instruments/heap/model/memory_snapshot.h"

#define NO_BLOCK UINT32_MAX
#define NO_STACK UINT32_MAX

enum { MAX_BLOCKS = 1 << 30, SIZE_CLASSES = 44 };

/* The first numbers in a heap's list of what blocks hold. C++ classes follow. */
enum { CONTENTS_UNKNOWN, CONTENTS_STRING, PLAIN_CONTENTS };
extern const char *const plain_contents[PLAIN_CONTENTS];

struct block {
    uint64_t address;
    uint64_t size; /* as asked for, if it was logged; otherwise as much as may be used */
    uint32_t stack, contents;
};

typedef VEC(struct block) block_list;

/* By address, in linear time. */
void blocks_sort(block_list *blocks);
/* In a sorted list: the block that begins at an address, or NULL. */
struct block *block_list_find(const block_list *blocks, uint64_t address);

/* Whether a sorted list has a block at that address and of that size. */
static inline bool block_list_has(const block_list *blocks, const struct block *block)
{
    const struct block *found = block_list_find(blocks, block->address);
    return found && found->size == block->size;
}

static inline void amount_add(struct alloc_log_amount *sum, struct alloc_log_amount more)
{
    *sum = (struct alloc_log_amount){sum->blocks + more.blocks, sum->bytes + more.bytes};
}

/* `system_bytes` is the sum of the other sizes. */
struct arena {
    uint64_t address; /* 0 for the blocks that are mapped apart */
    bool is_main;
    struct alloc_log_amount used, cached, fast, free;
    uint64_t top_bytes, overhead_bytes, system_bytes;
};

struct guard_damage {
    uint32_t block;
    uint64_t address;
};

/* A word that the kernel keeps for the process, and will hand back. */
struct kernel_pointer {
    uint64_t value;
    int epoll_fd; /* -1 for a timer's */
};

typedef VEC(struct kernel_pointer) kernel_pointer_list;

/* Zero is an empty one. */
struct heap {
    block_list blocks;  /* ascending, and never overlapping */
    size_t block_limit; /* at so many the list is given up; 0 for MAX_BLOCKS alone */
    VEC(struct arena) arenas;
    range_list non_roots; /* memory whose pointers keep nothing alive, outside blocks */
    range_list extents;   /* the memory of the arenas, of mapped blocks and of an allocation log */
    kernel_pointer_list kernel_pointers;
    VEC(const char *) contents;
    VEC(struct guard_damage) damages;
    uint64_t missing_bytes; /* that malloc counts as mapped, but that were not found */
    bool has_locked_arena;  /* a thread was in the middle of changing it */
    bool is_logged;         /* its blocks are an allocation log's */
};

void heap_free(struct heap *heap);
struct alloc_log_amount heap_total(const struct heap *heap);

/* Written memory that no file backs, resident or in swap. */
struct heap_coverage {
    uint64_t anonymous_bytes;
    uint64_t outside_bytes; /* of those, in none of the heap's extents */
};

/* The extents have to be settled. */
struct heap_coverage heap_measure_coverage(const struct heap *heap,
                                           const struct memory_snapshot *snapshot);
