/* Finds malloc's arenas by their shape, and the ranges of memory that hold their chunks. */

#include "libcore/instruments/heap/model/walker.h"
#include "libcore/instruments/vm/public.h"

enum { IS_SCATTERED = 2 };

static struct memory_shape shape_of(const struct walker *walker)
{
    return (struct memory_shape){WORD, walker->snapshot->page_size};
}

/* The arena of the heap that begins there, or 0. Heaps of hugetlb pages have another size. */
static uint64_t arena_of_heap(const struct walker *walker, uint64_t heap)
{
    char header[GLIBC_HEADER_SIZE];
    const struct region *region = region_map_find(&walker->snapshot->map, heap);
    memory_snapshot_read(walker->snapshot, heap, header, sizeof header);
    return region && !region->hugetlb ? glibc_find_arena(shape_of(walker), heap, header) : 0;
}

static uint64_t heap_around(const struct walker *walker, uint64_t address)
{
    return page_start(address, glibc_heap_size(shape_of(walker)));
}

/* The arenas make a ring, and the last bin of each is never used, and so points at itself. */
static bool is_main_arena(struct walker *walker, uint64_t arena)
{
    const uint64_t next = arena_word(walker, arena, ARENA_NEXT);
    const uint64_t bin = arena_member(walker, arena, ARENA_LAST_BIN);
    if (!arena_word(walker, arena, ARENA_TOP))
        return next == arena && !word_at(walker, bin) &&
               arena_word(walker, arena, ARENA_ATTACHED_THREADS) == 1;
    return word_at(walker, bin) == bin - CHUNK_HEADER &&
           word_at(walker, bin + WORD) == bin - CHUNK_HEADER &&
           (next == arena || (next && arena_of_heap(walker, heap_around(walker, next)) == next));
}

/*
 * Whether two words can be tcache_bins and tcache_max_bytes. Before 2.42 the second is the largest
 * request, and since then one more than the largest chunk.
 */
static bool are_cache_limits(const struct walker *walker, uint64_t small_bins, uint64_t limit)
{
    enum { LARGEST_SMALL_CHUNK = 1040, LARGEST_CHUNK = 4 << 20 };
    const bool has_large_bins = walker_is_since(walker, FIRST_WITH_LARGE_CACHE_BINS);
    const uint64_t chunk = page_end(has_large_bins ? limit - 1 : limit + WORD, CHUNK_ALIGNMENT);
    return MAX(chunk, limit) <= (has_large_bins ? LARGEST_CHUNK : LARGEST_SMALL_CHUNK) &&
           small_bins + 1 ==
               CLAMP(chunk, (uint64_t)LEAST_CHUNK, (uint64_t)LARGEST_SMALL_CHUNK) / CHUNK_ALIGNMENT;
}

/* The address of sbrk_base in struct malloc_par, which the limits of the thread caches follow. */
static uint64_t find_parameters(struct walker *walker, uint64_t top, uint64_t system_bytes)
{
    const struct range data = walker->glibc->data;
    for (uint64_t at = page_end(data.start, WORD); at < data.end; at += WORD) {
        const uint64_t base = word_at(walker, at), largest = word_at(walker, at + 2 * WORD);
        if ((system_bytes ? base && top - base < system_bytes : !base && largest > LEAST_CHUNK) &&
            are_cache_limits(walker, word_at(walker, at + WORD), largest) &&
            word_at(walker, at - 2 * WORD) <= word_at(walker, at - WORD))
            return at;
    }
    return 0;
}

/* n_mmaps and mmapped_mem. The first has had this place since 2.35. */
static struct alloc_log_amount read_mapped_total(struct walker *walker, uint64_t parameters)
{
    return (struct alloc_log_amount){.blocks = word_at(walker, parameters - 5 * WORD) >> 32,
                                     .bytes = word_at(walker, parameters - 2 * WORD)};
}

/* A block may have pages that cannot be read, such as the guard of a coroutine's stack. */
bool walker_is_mapped(const struct walker *walker, struct range range)
{
    const struct region *region;
    for (uint64_t at = range.start; at < range.end; at = region->end)
        if (!(region = region_map_find(&walker->snapshot->map, at)))
            return false;
    return range.start < range.end;
}

static bool add_main_heap(struct walker *walker, uint64_t arena, struct alloc_log_amount *mapped)
{
    const uint64_t system_bytes = arena_word(walker, arena, ARENA_SYSTEM_BYTES);
    if (word_at(walker, arena) >> ARENA_FLAGS * 8 & IS_SCATTERED)
        return fail(walker->error, ERROR_UNFIT, "its main heap is in pieces that cannot be found");
    const uint64_t at = find_parameters(walker, arena_word(walker, arena, ARENA_TOP), system_bytes);
    const uint64_t base = word_at(walker, at);
    const struct range whole = {base, base + system_bytes};
    if (at)
        *mapped = read_mapped_total(walker, at);
    if (!system_bytes)
        return true;
    if (!at || !walker_is_mapped(walker, whole))
        return walker_fail(walker, arena, "the main arena does not match its memory");
    vec_push(&walker->chunk_ranges,
             (struct chunk_range){whole, .first = page_end(base, CHUNK_ALIGNMENT),
                                  .end = ENDS_WITH_TOP});
    return true;
}

/* From the newest heap, which has the top, back to the one that holds the arena itself. */
static bool add_heaps(struct walker *walker, uint64_t arena, struct map *seen)
{
    const uint64_t header_size = walker_is_since(walker, FIRST_WITH_PADDED_HEAP_HEADER) ? 48 : 32;
    const uint32_t index = (uint32_t)walker->heap->arenas.count - 1;
    enum range_end end = ENDS_WITH_TOP;
    uint64_t heap = heap_around(walker, arena_word(walker, arena, ARENA_TOP));
    if (arena - heap_around(walker, arena) != header_size)
        return fail(walker->error, ERROR_UNFIT, "its arenas have an unknown layout");
    do {
        const struct range whole = {heap, heap + word_at(walker, heap + 2 * WORD)};
        if (arena_of_heap(walker, heap) != arena || map_put(seen, heap)->number++ ||
            !walker_is_mapped(walker, whole))
            return walker_fail(walker, heap, "a heap's header is damaged");
        const uint64_t first =
            range_has(whole, arena) ? arena_member(walker, arena, ARENA_SIZE) : heap + header_size;
        vec_push(&walker->chunk_ranges,
                 (struct chunk_range){whole, .first = page_end(first, CHUNK_ALIGNMENT), .end = end,
                                      .arena = index});
        end = ENDS_WITH_FENCE;
    } while ((heap = word_at(walker, heap + WORD)));
    return true;
}

static int compare_ranges(const void *left, const void *right)
{
    return COMPARE(((const struct chunk_range *)left)->first,
                   ((const struct chunk_range *)right)->first);
}

bool walker_find_chunk_ranges(struct walker *walker)
{
    struct heap *heap = walker->heap;
    const struct range data = walker->glibc->data;
    uint64_t main = page_end(data.start, WORD);
    struct alloc_log_amount mapped = {0};
    while (main < data.end && !is_main_arena(walker, main))
        main += WORD;
    if (main >= data.end)
        return fail(walker->error, ERROR_UNFIT, "its malloc has an unknown layout");

    AUTO_MAP struct map seen = {0};
    uint64_t arena = main;
    do {
        vec_push(&heap->arenas, (struct arena){.address = arena, .is_main = arena == main});
        vec_push(&heap->non_roots, (struct range){arena, arena_member(walker, arena, ARENA_SIZE)});
        heap->has_locked_arena |= (uint32_t)word_at(walker, arena) != 0;
        if (!(arena == main ? add_main_heap(walker, arena, &mapped)
                            : add_heaps(walker, arena, &seen)))
            return false;
    } while ((arena = arena_word(walker, arena, ARENA_NEXT)) != main);

    if (mapped.bytes)
        walker_add_mapped_chunks(walker, mapped);
    vec_sort(&walker->chunk_ranges, compare_ranges);
    for (size_t i = 1; i < walker->chunk_ranges.count; i++)
        if (walker->chunk_ranges.items[i].whole.start < walker->chunk_ranges.items[i - 1].whole.end)
            return walker_fail(walker, walker->chunk_ranges.items[i].whole.start,
                               "two heaps overlap");
    return true;
}
