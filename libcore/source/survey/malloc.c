/*
 * Finds malloc's memory by the headers that it keeps at the start of a page. A heap's is at an
 * aligned address. A large block's is where blank memory begins or another block ends, unless the
 * kernel has merged something else in below it: so a stretch behind such a place is searched too.
 */

#include <inttypes.h>

#include "libcore/source/survey/steps.h"

enum {
    LONGEST_STRETCH = 4096, /* pages without a find */
    MOST_SEARCHED = 16384,  /* resident pages without a find, in all */
    WINDOW_GROWTH = 16,
    MOST_HEAPS = 65536,
};

struct search {
    struct page_reader *pages;
    struct region_map *map;
    struct region_evidence *evidence;
    struct map known_ends; /* by start, of heaps and stacks */
    size_t searched;
};

static bool may_be_mallocs(const struct region *region)
{
    return region->protection & PROTECT_WRITE && region_is_blank(region);
}

static void find_heaps(struct search *search)
{
    const struct memory_shape shape = search->evidence->shape;
    const uint64_t size = glibc_heap_size(shape);
    VEC(uint64_t) starts = {0};
    vec_each (region, &search->map->regions)
        for (uint64_t start = page_end(region->start, size);
             start < region->end && region->use.resident_bytes && may_be_mallocs(region) &&
             starts.count < MOST_HEAPS;
             start += size)
            vec_push(&starts, start);

    AUTO_FREE char *headers = alloc_resize(NULL, starts.count, GLIBC_HEADER_SIZE);
    pages_peek(search->pages, starts.items, starts.count, GLIBC_HEADER_SIZE, headers);
    for (size_t i = 0; i < starts.count; i++) {
        const uint64_t start = starts.items[i];
        const uint64_t arena = glibc_find_arena(shape, start, headers + i * GLIBC_HEADER_SIZE);
        if (!arena)
            continue;
        const char *detail = region_map_text(search->map, "arena 0x%" PRIx64, arena);
        vec_push(&search->evidence->claims,
                 (struct region_part){start, start + size, REGION_ARENA, .detail = detail});
        map_put(&search->known_ends, start)->number = start + size;
    }
    vec_free(&starts);
}

/* Where the block that starts there ends, or 0. */
static uint64_t claim_block(struct search *search, uint64_t start, const void *header,
                            uint64_t limit)
{
    const uint64_t size = glibc_find_block(search->evidence->shape, header);
    if (!size || size > limit - start)
        return 0;
    const char *detail =
        region_map_text(search->map, "block at 0x%" PRIx64, start + GLIBC_BLOCK_OFFSET);
    return vec_push(&search->evidence->claims,
                    (struct region_part){start, start + size, REGION_LARGE_BLOCK, .detail = detail})
        ->end;
}

/* The end of the first thing that begins in so many pages, or 0. */
static uint64_t search_window(struct search *search, uint64_t start, size_t count, uint64_t limit)
{
    uint8_t states[LONGEST_STRETCH];
    uint64_t addresses[LONGEST_STRETCH], end = 0;
    size_t resident = 0;
    pages_read_states(search->pages, start, count, states);
    for (size_t i = 0; i < count && !end; i++) {
        const uint64_t address = start + i * search->pages->page_size;
        const union map_value *known = map_find(&search->known_ends, address);
        end = known ? known->number : 0;
        if (!known && states[i] == PAGE_RESIDENT)
            addresses[resident++] = address;
    }
    AUTO_FREE char *headers = alloc_resize(NULL, resident, GLIBC_HEADER_SIZE);
    pages_read(search->pages, addresses, resident, GLIBC_HEADER_SIZE, headers);
    for (size_t i = 0; i < resident; i++, search->searched++) {
        const uint64_t found =
            claim_block(search, addresses[i], headers + i * GLIBC_HEADER_SIZE, limit);
        if (found)
            return found;
    }
    return end;
}

/* Those that start before `stop`, in blank memory that goes on to `limit`. Returns how far it got.
 */
static uint64_t find_blocks(struct search *search, uint64_t start, uint64_t stop, uint64_t limit)
{
    const uint64_t page_size = search->pages->page_size;
    size_t window = 1, stretch = 0;
    stop = MIN(stop, limit - MIN(limit, GLIBC_LEAST_BLOCK - page_size));
    while (start < stop && !search->pages->failure.error) {
        const union map_value *known = map_find(&search->known_ends, start);
        const size_t count =
            MIN(MIN(window, LONGEST_STRETCH - stretch), (stop - start) / page_size);
        const uint64_t end = known ? known->number : search_window(search, start, count, limit);
        start = end ? page_end(end, page_size) : start + count * page_size;
        window = end ? 1 : window * WINDOW_GROWTH;
        stretch = end ? 0 : stretch + count;
        if (stretch == LONGEST_STRETCH || (stretch && search->searched > MOST_SEARCHED))
            break;
    }
    return start;
}

static void note_stacks(struct search *search)
{
    vec_each (thread, &search->evidence->threads) {
        const struct stack_bounds *bounds = &thread->bounds;
        const struct region *top = region_map_find(search->map, thread->inside);
        if (!bounds->end || !top)
            continue;
        map_put(&search->known_ends, bounds->start)->number = bounds->end;
        map_put(&search->known_ends, MAX(top->start, bounds->start))->number = bounds->end;
    }
}

void survey_search_malloc(struct page_reader *pages, struct region_map *map,
                          struct region_evidence *evidence)
{
    struct search search = {pages, map, evidence};
    const struct region *regions = map->regions.items;
    uint64_t reached = 0;
    note_stacks(&search);
    find_heaps(&search);
    for (size_t i = 0, last = 0; i < map->regions.count; i++) {
        if (!may_be_mallocs(&regions[i]))
            continue;
        for (last = MAX(last, i); last + 1 < map->regions.count &&
                                  regions[last + 1].start == regions[last].end &&
                                  may_be_mallocs(&regions[last + 1]);)
            last++;
        if (regions[i].use.resident_bytes && reached < regions[i].end)
            reached = find_blocks(&search, MAX(reached, regions[i].start), regions[i].end,
                                  regions[last].end);
    }
    map_free(&search.known_ends);
}
