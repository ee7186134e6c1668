#pragma once

/* What the steps of arenas_walk() share: the layout of glibc's malloc, and the walk's state. */

#include "libcore/instruments/heap/model/arenas.h"

/* Two words precede a block: the size of the chunk before, if free, and its own with flags. */
enum { WORD = 8, CHUNK_HEADER = 16, CHUNK_ALIGNMENT = 16, LEAST_CHUNK = 32 };
enum { PREVIOUS_IN_USE = 1, IS_MAPPED = 2, CHUNK_FLAGS = 7 };

/* The minor versions of glibc that changed what we read. */
enum {
    FIRST_WITH_MASKED_LINKS = 32,
    FIRST_WITH_RANDOM_KEY = 34,
    FIRST_WITH_PADDED_HEAP_HEADER = 35,
    FIRST_WITH_LARGE_CACHE_BINS = 42,
    FIRST_WITHOUT_FAST_BINS = 43,
    FIRST_WITH_MAPPED_TRAILER = 43, /* a mapped chunk's size leaves out a header at its end */
};

/* Offsets in struct malloc_state, while it had fast bins. */
enum { ARENA_FLAGS = 4, ARENA_FAST_BINS = 16 };
enum arena_member {
    ARENA_TOP = 96,
    ARENA_LAST_BIN = 2128,
    ARENA_NEXT = 2160,
    ARENA_ATTACHED_THREADS = 2176,
    ARENA_SYSTEM_BYTES = 2184,
    ARENA_SIZE = 2200,
};

enum range_end { ENDS_WITH_TOP, ENDS_WITH_FENCE, IS_ONE_MAPPED_CHUNK };

/* Chunks that follow one another. */
struct chunk_range {
    struct range whole; /* with the headers before the first chunk */
    uint64_t first;
    enum range_end end;
    uint32_t arena;
};

struct walker {
    const struct memory_snapshot *snapshot;
    const struct glibc *glibc;
    struct heap *heap;
    struct error *error;
    const struct memory_copy *hint;
    VEC(struct chunk_range) chunk_ranges;
    uint64_t cache_key; /* 0 until it is known */
};

/* 0 for a word that is not aligned or was not copied. The hint makes its neighbours quick. */
static inline uint64_t word_at(struct walker *walker, uint64_t address)
{
    const struct memory_copy *run = walker->hint;
    if (!run || address - run->address >= run->size)
        run = walker->hint = memory_snapshot_next_run(walker->snapshot, address, NULL);
    return run && address >= run->address && address % WORD == 0
               ? run_word(run, (address - run->address) / WORD)
               : 0;
}

static inline bool walker_is_since(const struct walker *walker, unsigned minor_version)
{
    return walker->glibc->minor_version >= minor_version;
}

/* The address of a member of an arena. Without fast bins, the top follows the flags. */
static inline uint64_t arena_member(const struct walker *walker, uint64_t arena,
                                    enum arena_member member)
{
    return arena + member -
           (walker_is_since(walker, FIRST_WITHOUT_FAST_BINS) ? ARENA_TOP - WORD : 0);
}

static inline uint64_t arena_word(struct walker *walker, uint64_t arena, enum arena_member member)
{
    return word_at(walker, arena_member(walker, arena, member));
}

static inline uint64_t mapped_trailer_size(const struct walker *walker)
{
    return walker_is_since(walker, FIRST_WITH_MAPPED_TRAILER) ? CHUNK_HEADER : 0;
}

/* The usable size of a mapped chunk's block, which includes the first word of a trailer. */
static inline uint64_t mapped_block_size(const struct walker *walker, uint64_t chunk_to_end)
{
    return chunk_to_end - CHUNK_HEADER - mapped_trailer_size(walker) / 2;
}

static inline uint64_t chunk_size(struct walker *walker, uint64_t chunk)
{
    return word_at(walker, chunk + WORD) & ~(uint64_t)CHUNK_FLAGS;
}

bool walker_fail(struct walker *walker, uint64_t address, const char *what);

bool walker_is_mapped(const struct walker *walker, struct range range);
/* `total` is malloc's own count. What cannot be found of it is counted as missing. */
void walker_add_mapped_chunks(struct walker *walker, struct alloc_log_amount total);
/* Finds the arenas, and their ranges of chunks in ascending order. */
bool walker_find_chunk_ranges(struct walker *walker);
/* Takes the blocks that only look as if they were in use out of the list. */
bool walker_drop_cached(struct walker *walker);
