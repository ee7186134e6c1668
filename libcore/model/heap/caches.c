/* Freed chunks in a thread's cache or in a fast bin keep the look of being in use. */

#include "libcore/model/heap/walker.h"

enum { FAST_BINS = 10, CACHE_BINS = 64, FIRST_WITH_MASKED_LINKS = 32, FIRST_WITH_RANDOM_KEY = 34 };

/* In a block's `contents`, meanwhile. */
enum { IS_CACHED = 1, IS_FAST };

struct thread_cache {
    uint16_t counts[CACHE_BINS];
    uint64_t entries[CACHE_BINS];
};

/* The block that begins there and belongs in that bin, or NULL. */
static struct block *find_member(const struct walker *walker, uint64_t address, size_t bin)
{
    const block_list *blocks = &walker->heap->blocks;
    const size_t index = vec_partition(blocks, i, blocks->items[i].address < address);
    return index < blocks->count && blocks->items[index].address == address &&
                   blocks->items[index].size == LEAST_CHUNK + bin * CHUNK_ALIGNMENT - WORD
               ? &blocks->items[index]
               : NULL;
}

/* A cache's links point at blocks, and those of a fast bin at chunks. */
static bool mark_list(struct walker *walker, uint64_t head, size_t bin, uint32_t mark)
{
    const bool is_masked = walker->glibc->minor_version >= FIRST_WITH_MASKED_LINKS;
    for (uint64_t place = head, link = word_at(walker, head); link;) {
        struct block *block = find_member(walker, link + (mark == IS_FAST ? CHUNK_HEADER : 0), bin);
        if (!block)
            return walker_fail(walker, place, "the link of a freed block was overwritten");
        if (block->contents)
            return walker_fail(walker, block->address, "a block was freed twice");
        block->contents = mark;
        place = block->address;
        link = word_at(walker, place) ^ (is_masked ? place >> 12 : 0);
    }
    return true;
}

/* A cached block's second word is its cache or, later, a random number that libc keeps. */
static bool has_key(struct walker *walker, const struct block *cache, uint64_t member)
{
    const struct range data = walker->glibc->data;
    const uint64_t key = word_at(walker, member + WORD);
    if (walker->glibc->minor_version < FIRST_WITH_RANDOM_KEY)
        return key == cache->address;
    for (uint64_t at = page_end(data.start, WORD);
         !walker->cache_key && key > UINT32_MAX && key != UINT64_MAX && at < data.end; at += WORD)
        if (word_at(walker, at) == key && !region_map_find(&walker->still->map, key))
            walker->cache_key = key;
    return key && key == walker->cache_key;
}

/*
 * An empty cache has no shape to be known by, but then nothing depends on it either. One stray head
 * is what taking a block with a damaged link leaves. A low threshold gives a cache a page.
 */
static bool is_thread_cache(struct walker *walker, const struct block *block)
{
    struct thread_cache cache;
    size_t strays = 0, members = 0, keyed = 0;
    if ((block->size - sizeof cache >= LEAST_CHUNK &&
         block->size != walker->still->page_size - CHUNK_HEADER) ||
        block->contents)
        return false;
    still_read(walker->still, block->address, &cache, sizeof cache);
    for (size_t bin = 0; bin < CACHE_BINS && strays <= 1; bin++) {
        const bool is_member = cache.counts[bin] && find_member(walker, cache.entries[bin], bin);
        members += is_member;
        strays += !is_member && (cache.counts[bin] || cache.entries[bin]);
    }
    for (size_t bin = 0; members && strays <= (members > 1) && bin < CACHE_BINS; bin++)
        keyed += cache.counts[bin] && has_key(walker, block, cache.entries[bin]);
    return keyed;
}

static bool mark_all(struct walker *walker)
{
    vec_each (arena, &walker->heap->arenas)
        for (size_t bin = 0; arena->address && bin < FAST_BINS; bin++)
            if (!mark_list(walker, arena->address + ARENA_FAST_BINS + bin * WORD, bin, IS_FAST))
                return false;
    vec_each (block, &walker->heap->blocks) {
        const uint64_t entries = block->address + offsetof(struct thread_cache, entries);
        for (size_t bin = is_thread_cache(walker, block) ? 0 : CACHE_BINS; bin < CACHE_BINS; bin++)
            if (!mark_list(walker, entries + bin * WORD, bin, IS_CACHED))
                return false;
    }
    return true;
}

bool walker_drop_cached(struct walker *walker)
{
    struct heap *heap = walker->heap;
    const struct span *span = walker->spans.items;
    size_t kept = 0;
    if (!span || !mark_all(walker))
        return !span;
    vec_each (block, &heap->blocks) {
        if (!block->contents) {
            heap->blocks.items[kept++] = *block;
            continue;
        }
        while (span->whole.end <= block->address)
            span++;
        struct arena *arena = &heap->arenas.items[span->arena];
        arena->used =
            (struct ledger_amount){arena->used.blocks - 1, arena->used.bytes - block->size};
        amount_add(block->contents == IS_FAST ? &arena->fast : &arena->cached,
                   (struct ledger_amount){1, block->size + WORD});
        if (walker->glibc->is_wrapped)
            vec_push(&heap->inert, (struct range){block->address, block->address + block->size});
    }
    heap->blocks.count = kept;
    return true;
}
