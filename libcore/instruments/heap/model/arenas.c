#include <assert.h>
#include <inttypes.h>

#include "libcore/instruments/heap/model/walker.h"

bool walker_fail(struct walker *walker, uint64_t address, const char *what)
{
    return fail(walker->error, ERROR_AMBIGUOUS, "%s at 0x%" PRIx64 ": %s",
                walker->heap->has_locked_arena
                    ? "a thread was inside malloc, which may be why its heap looks corrupt"
                    : "its heap is corrupt",
                address, what);
}

/* An overrun of the block before is the usual cause. */
static bool fail_at_chunk(struct walker *walker, const struct chunk_range *chunks, uint64_t address,
                          const char *what)
{
    const block_list *blocks = &walker->heap->blocks;
    const struct block *last = blocks->count ? &blocks->items[blocks->count - 1] : NULL;
    walker_fail(walker, address, what);
    if (last && last->address > chunks->first) {
        const struct error reason = *walker->error;
        error_set(walker->error, reason.kind,
                  "%s, after the block of %" PRIu64 " bytes at 0x%" PRIx64, reason.text, last->size,
                  last->address);
    }
    return false;
}

static bool add_block(struct walker *walker, struct arena *arena, uint64_t chunk, uint64_t size)
{
    vec_push(&walker->heap->blocks,
             (struct block){.address = chunk + CHUNK_HEADER, .size = size, .stack = NO_STACK});
    amount_add(&arena->used, (struct alloc_log_amount){.blocks = 1, .bytes = size});
    return (walker->heap->blocks.count < MAX_BLOCKS &&
            walker->heap->blocks.count != walker->heap->block_limit) ||
           fail(walker->error, ERROR_UNFIT, "it has %zu blocks or more",
                walker->heap->blocks.count);
}

static bool add_free_chunk(struct walker *walker, const struct chunk_range *chunks, uint64_t chunk,
                           uint64_t size)
{
    enum { FORWARD = CHUNK_HEADER, BACK = FORWARD + WORD };
    const uint64_t forward = word_at(walker, chunk + FORWARD), back = word_at(walker, chunk + BACK);
    if (word_at(walker, chunk + size) != size)
        return fail_at_chunk(walker, chunks, chunk + size,
                             "the size of a free chunk is not repeated");
    if (word_at(walker, forward + BACK) != chunk || word_at(walker, back + FORWARD) != chunk)
        return walker_fail(walker, chunk + FORWARD, "the links of a free block are broken");
    amount_add(&walker->heap->arenas.items[chunks->arena].free,
               (struct alloc_log_amount){.blocks = 1, .bytes = size});
    if (walker->glibc->is_wrapped)
        vec_push(&walker->heap->non_roots, (struct range){chunk + CHUNK_HEADER, chunk + size});
    return true;
}

/* A heap that is full ends with a small chunk and an empty header, which belong to nobody. */
static bool is_last_chunk(struct walker *walker, const struct chunk_range *chunks, uint64_t chunk,
                          uint64_t top)
{
    const uint64_t size = chunk_size(walker, chunk);
    return chunks->end == ENDS_WITH_TOP
               ? chunk == top
               : size <= LEAST_CHUNK && chunk + size + CHUNK_HEADER == chunks->whole.end;
}

static bool walk_chunks(struct walker *walker, const struct chunk_range *chunks)
{
    struct arena *arena = &walker->heap->arenas.items[chunks->arena];
    const uint64_t top = arena_word(walker, arena->address, ARENA_TOP);
    const uint64_t limit =
        chunks->end == ENDS_WITH_TOP ? top : chunks->whole.end - 2 * CHUNK_HEADER;
    uint64_t chunk = chunks->first;
    if (limit < chunk || limit > chunks->whole.end - CHUNK_HEADER)
        return walker_fail(walker, arena_member(walker, arena->address, ARENA_TOP),
                           "an arena's top is outside its heap");
    for (uint64_t size; !is_last_chunk(walker, chunks, chunk, top); chunk += size) {
        const uint64_t head = word_at(walker, chunk + WORD);
        size = head & ~(uint64_t)CHUNK_FLAGS;
        if (size == CHUNK_HEADER && arena->is_main && chunk_size(walker, chunk + size) == size)
            return fail(walker->error, ERROR_UNFIT,
                        "it has moved the end of malloc's heap by sbrk");
        if (size < LEAST_CHUNK || size % CHUNK_ALIGNMENT || size > limit - chunk ||
            head & IS_MAPPED)
            return fail_at_chunk(walker, chunks, chunk + WORD, "a chunk's size is impossible");
        if (!(word_at(walker, chunk + size + WORD) & PREVIOUS_IN_USE
                  ? add_block(walker, arena, chunk, size - WORD)
                  : add_free_chunk(walker, chunks, chunk, size)))
            return false;
    }
    if (chunks->end == ENDS_WITH_TOP && top + chunk_size(walker, top) != chunks->whole.end)
        return fail_at_chunk(walker, chunks, top + WORD,
                             "the size of the heap's free end is wrong");
    arena->top_bytes += chunks->end == ENDS_WITH_TOP ? chunks->whole.end - top : 0;
    vec_push(&walker->heap->non_roots, (struct range){chunk + WORD, chunks->whole.end});
    return true;
}

static bool walk(struct walker *walker)
{
    struct heap *heap = walker->heap;
    if (!walker_find_chunk_ranges(walker))
        return false;
    vec_each (chunks, &walker->chunk_ranges) {
        struct arena *arena = &heap->arenas.items[chunks->arena];
        arena->system_bytes += chunks->whole.end - chunks->whole.start;
        vec_push(&heap->extents, chunks->whole);
        if (!walker->glibc->is_wrapped)
            vec_push(&heap->non_roots, chunks->whole);
        if (!(chunks->end == IS_ONE_MAPPED_CHUNK
                  ? add_block(walker, arena, chunks->first,
                              mapped_block_size(walker, chunks->whole.end - chunks->first))
                  : walk_chunks(walker, chunks)))
            return false;
    }
    if (!walker_drop_cached(walker))
        return false;
    vec_each (arena, &heap->arenas)
        arena->overhead_bytes = arena->system_bytes - arena->used.bytes - arena->cached.bytes -
                                arena->fast.bytes - arena->free.bytes - arena->top_bytes;
    return true;
}

bool arenas_walk(const struct memory_snapshot *snapshot, const struct glibc *glibc,
                 struct heap *heap, struct error *error)
{
    assert(!heap->blocks.count && !heap->arenas.count);
    struct walker walker = {.snapshot = snapshot, .glibc = glibc, .heap = heap, .error = error};
    const bool succeeded = walk(&walker);
    vec_free(&walker.chunk_ranges);
    return succeeded;
}
