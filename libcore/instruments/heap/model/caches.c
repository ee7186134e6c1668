/*
 * Finds the freed chunks in thread caches and fast bins, whose headers still say "in use". Fast
 * bins hang on their arena. A thread's cache is itself a block, and is recognised by its shape.
 */

#include <assert.h>

#include "libcore/instruments/heap/model/walker.h"

enum { FAST_BINS = 10, SMALL_BINS = 64, LARGE_BINS = 12 };

/* Marks that are kept in a block's `contents`, which is not needed until the walk is over. */
enum { IS_CACHED = 1, IS_FAST };

/* A thread's cache has a 16-bit count for each bin, and then the head of each. */
static size_t cache_bins(const struct walker *walker)
{
    return SMALL_BINS + (walker_is_since(walker, FIRST_WITH_LARGE_CACHE_BINS) ? LARGE_BINS : 0);
}

static uint64_t head_of(const struct walker *walker, const struct block *cache, size_t bin)
{
    return cache->address + cache_bins(walker) * sizeof(uint16_t) + bin * WORD;
}

/* A small bin has chunks of one size, and a large one those below a power of two. */
static size_t bin_of(uint64_t size)
{
    const uint64_t largest_small = LEAST_CHUNK + (SMALL_BINS - 1) * CHUNK_ALIGNMENT;
    return size <= largest_small
               ? (size - LEAST_CHUNK) / CHUNK_ALIGNMENT
               : SMALL_BINS + (size_t)(__builtin_clzll(largest_small) - __builtin_clzll(size));
}

/* The block that begins there and belongs in that bin, or NULL. */
static struct block *find_member(struct walker *walker, uint64_t address, size_t bin)
{
    struct block *block = block_list_find(&walker->heap->blocks, address);
    return block && bin_of(chunk_size(walker, address - CHUNK_HEADER)) == bin ? block : NULL;
}

/* A cache's links point at blocks, and those of a fast bin at chunks. */
static bool mark_list(struct walker *walker, uint64_t head, size_t bin, uint32_t mark)
{
    const bool is_masked = walker_is_since(walker, FIRST_WITH_MASKED_LINKS);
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
    if (!walker_is_since(walker, FIRST_WITH_RANDOM_KEY))
        return key == cache->address;
    for (uint64_t at = page_end(data.start, WORD);
         !walker->cache_key && key > UINT32_MAX && key != UINT64_MAX && at < data.end; at += WORD)
        if (word_at(walker, at) == key && !region_map_find(&walker->snapshot->map, key))
            walker->cache_key = key;
    return key && key == walker->cache_key;
}

/* glibc 2.43 rounds a cache's size up twice. With a low mmap threshold it gets a whole page. */
static bool has_size_of_cache(const struct walker *walker, const struct block *block)
{
    return block->size - cache_bins(walker) * (sizeof(uint16_t) + WORD) <= LEAST_CHUNK ||
           block->size == mapped_block_size(walker, walker->snapshot->page_size);
}

/*
 * An empty cache cannot be recognised, but it hides no chunk either. One head may point nowhere:
 * malloc leaves that after it has taken a block whose link was overwritten.
 */
static bool is_thread_cache(struct walker *walker, const struct block *block)
{
    const bool counts_free_slots = walker_is_since(walker, FIRST_WITH_LARGE_CACHE_BINS);
    uint16_t counts[SMALL_BINS];
    size_t strays = 0, members = 0, keyed = 0;
    if (!has_size_of_cache(walker, block) || block->contents)
        return false;
    memory_snapshot_read(walker->snapshot, block->address, counts, sizeof counts);
    for (size_t bin = 0; bin < cache_bins(walker) && strays <= 1; bin++) {
        const uint64_t head = word_at(walker, head_of(walker, block, bin));
        const bool is_filled = counts_free_slots ? head : counts[bin];
        const bool is_member = is_filled && find_member(walker, head, bin);
        members += is_member;
        strays += !is_member && (is_filled || head);
    }
    for (size_t bin = 0; members && strays <= (members > 1) && bin < cache_bins(walker); bin++) {
        const uint64_t head = word_at(walker, head_of(walker, block, bin));
        keyed += find_member(walker, head, bin) && has_key(walker, block, head);
    }
    return keyed;
}

static void mark_quarantine(struct walker *walker)
{
    const uint64_t slots = walker->glibc->quarantine;
    for (size_t i = 0; slots && i < (size_t)ALLOC_LOG_STRIPES * QUARANTINE_SLOTS; i++) {
        struct block *block =
            block_list_find(&walker->heap->blocks, word_at(walker, slots + i * WORD));
        if (block)
            block->contents = IS_CACHED;
    }
}

static bool mark_all(struct walker *walker)
{
    const size_t fast_bins = walker_is_since(walker, FIRST_WITHOUT_FAST_BINS) ? 0 : FAST_BINS;
    vec_each (arena, &walker->heap->arenas)
        for (size_t bin = 0; arena->address && bin < fast_bins; bin++)
            if (!mark_list(walker, arena->address + ARENA_FAST_BINS + bin * WORD, bin, IS_FAST))
                return false;
    vec_each (block, &walker->heap->blocks) {
        const size_t bins = is_thread_cache(walker, block) ? cache_bins(walker) : 0;
        for (size_t bin = 0; bin < bins; bin++)
            if (!mark_list(walker, head_of(walker, block, bin), bin, IS_CACHED))
                return false;
    }
    mark_quarantine(walker);
    return true;
}

bool walker_drop_cached(struct walker *walker)
{
    struct heap *heap = walker->heap;
    const struct chunk_range *chunks = walker->chunk_ranges.items;
    size_t kept = 0;
    if (!chunks || !mark_all(walker))
        return !chunks;
    vec_each (block, &heap->blocks) {
        if (!block->contents) {
            heap->blocks.items[kept++] = *block;
            continue;
        }
        while (chunks->whole.end <= block->address)
            chunks++;
        assert(range_has(chunks->whole, block->address));
        struct arena *arena = &heap->arenas.items[chunks->arena];
        arena->used =
            (struct alloc_log_amount){arena->used.blocks - 1, arena->used.bytes - block->size};
        amount_add(block->contents == IS_FAST ? &arena->fast : &arena->cached,
                   (struct alloc_log_amount){.blocks = 1, .bytes = block->size + WORD});
        if (walker->glibc->is_wrapped)
            vec_push(&heap->non_roots,
                     (struct range){block->address, block->address + block->size});
    }
    heap->blocks.count = kept;
    return true;
}
