#pragma once

/* A main arena of glibc 2.36's, built by hand in a few pages: its variables, then its heap, then a
 * mapping. */

#include "libcore/instruments/heap/model/arenas.h"
#include "libcore/instruments/heap/model/walker.h"

enum {
    TOY_PAGE_SIZE = 4096,
    TOY_DATA = 0x7000000,
    TOY_ARENA = TOY_DATA + 64,
    TOY_PARAMETERS = TOY_DATA + 3000, /* sbrk_base */
    TOY_ROOT = TOY_DATA + 4000,
    TOY_HEAP = TOY_DATA + TOY_PAGE_SIZE,
    TOY_MAPPING = TOY_HEAP + TOY_PAGE_SIZE,
    TOY_END = TOY_MAPPING + TOY_PAGE_SIZE,
};

struct toy_heap {
    uint64_t words[(TOY_END - TOY_DATA) / WORD];
};

static const struct glibc toy_glibc = {36, {TOY_DATA, TOY_HEAP}};

static inline uint64_t *toy_at(struct toy_heap *toy, uint64_t address)
{
    return &toy->words[(address - TOY_DATA) / WORD];
}

static inline struct toy_heap *toy_heap_new(void)
{
    struct toy_heap *toy = alloc_zeroed(1, sizeof *toy);
    for (uint64_t bin = TOY_ARENA + ARENA_TOP + CHUNK_HEADER; bin <= TOY_ARENA + ARENA_LAST_BIN;
         bin += 2 * WORD)
        *toy_at(toy, bin) = *toy_at(toy, bin + WORD) = bin - CHUNK_HEADER;
    *toy_at(toy, TOY_ARENA + ARENA_NEXT) = TOY_ARENA;
    *toy_at(toy, TOY_ARENA + ARENA_SYSTEM_BYTES) = TOY_PAGE_SIZE;
    *toy_at(toy, TOY_ARENA + ARENA_TOP) = TOY_HEAP;
    *toy_at(toy, TOY_HEAP + WORD) = TOY_PAGE_SIZE | PREVIOUS_IN_USE;
    memcpy(toy_at(toy, TOY_PARAMETERS), (uint64_t[]){TOY_HEAP, 64, 1032}, 3 * sizeof(uint64_t));
    return toy;
}

/* Cuts a chunk of that size from the top, and returns its block. */
static inline uint64_t toy_allocate(struct toy_heap *toy, uint64_t size)
{
    const uint64_t chunk = *toy_at(toy, TOY_ARENA + ARENA_TOP), head = *toy_at(toy, chunk + WORD);
    *toy_at(toy, chunk + WORD) = size | PREVIOUS_IN_USE;
    *toy_at(toy, chunk + size + WORD) = head - size;
    *toy_at(toy, TOY_ARENA + ARENA_TOP) = chunk + size;
    return chunk + CHUNK_HEADER;
}

/* A thread's cache; two blocks in it, one in a fast bin and one free; three in use, and one mapped
 * apart. */
static inline void toy_heap_furnish(struct toy_heap *toy)
{
    const uint64_t cache = toy_allocate(toy, 656), first = toy_allocate(toy, 32),
                   second = toy_allocate(toy, 32);
    const uint64_t fast = toy_allocate(toy, 48), freed = toy_allocate(toy, 512),
                   kept = toy_allocate(toy, 64);
    const uint64_t held = toy_allocate(toy, 80), lost = toy_allocate(toy, 96),
                   bin = TOY_ARENA + ARENA_TOP;
    *toy_at(toy, cache) = 2;
    *toy_at(toy, cache + 128) = first;
    *toy_at(toy, first) = second ^ first >> 12;
    *toy_at(toy, second) = second >> 12;
    *toy_at(toy, first + WORD) = *toy_at(toy, second + WORD) = *toy_at(toy, TOY_ROOT - WORD) =
        0x9e3779b97f4a7c15;
    *toy_at(toy, TOY_ARENA + ARENA_FAST_BINS + WORD) = fast - CHUNK_HEADER;
    *toy_at(toy, fast) = fast >> 12;
    *toy_at(toy, freed) = *toy_at(toy, freed + WORD) = bin;
    *toy_at(toy, bin + 2 * WORD) = *toy_at(toy, bin + 3 * WORD) = freed - CHUNK_HEADER;
    memcpy(toy_at(toy, kept - CHUNK_HEADER), (uint64_t[]){512, 64, held + 71},
           3 * sizeof(uint64_t));
    *toy_at(toy, freed + 64) = lost;
    *toy_at(toy, TOY_MAPPING + WORD) = TOY_PAGE_SIZE | IS_MAPPED;
    *toy_at(toy, TOY_PARAMETERS - 2 * WORD) = *toy_at(toy, TOY_PARAMETERS - WORD) = TOY_PAGE_SIZE;
    memcpy(toy_at(toy, TOY_ROOT), (uint64_t[]){kept, cache, TOY_MAPPING + CHUNK_HEADER},
           3 * sizeof(uint64_t));
}

/* It borrows the toy. */
static inline struct memory_snapshot toy_heap_snapshot(const struct toy_heap *toy)
{
    struct memory_snapshot snapshot = {.page_size = TOY_PAGE_SIZE};
    vec_push(&snapshot.runs,
             (struct memory_copy){TOY_DATA, (const char *)toy->words, sizeof toy->words});
    vec_push(&snapshot.map.regions,
             (struct region){TOY_DATA, TOY_END, .protection = PROTECT_READ | PROTECT_WRITE});
    return snapshot;
}
