/*
 * Finds malloc's memory by the headers that it keeps at the start of a page. A heap's is at an
 * aligned address. A large block's is where blank memory begins or another block ends, unless the
 * kernel has merged something else in below it: so a span behind such a place is searched too.
 */

#include <inttypes.h>

#include "libcore/instruments/vm/scan_steps.h"

enum {
    LARGEST_WINDOW = 4096, /* pages */
    WINDOW_GROWTH = 64,
    /* What may be spent in all without a find. No span gets more than a quarter. */
    MOST_WINDOWS = 256,
    MOST_RESIDENT_PAGES = 16384,
    MOST_HEAPS = 65536,
};

/* Where blocks may start: from `start` to `stop`, in blank memory that goes on to `limit`. */
struct span {
    uint64_t start, stop, limit;
    bool is_expected; /* one is likely at the very start */
};

typedef VEC(struct span) span_list;

struct search {
    struct page_reader *pages;
    struct region_map *map;
    struct region_evidence *evidence;
    struct map known_ends; /* by start, of heaps and stacks */
    size_t windows, resident_pages;
};

static bool may_be_mallocs(const struct region *region)
{
    return region->protection & PROTECT_WRITE && region_is_blank(region);
}

static void find_heaps(struct search *search)
{
    const struct memory_shape shape = search->evidence->shape;
    const uint64_t size = glibc_heap_size(shape);
    AUTO_VEC VEC(uint64_t) starts = {0};
    vec_each (region, &search->map->regions)
        for (uint64_t start = page_end(region->start, size);
             start < region->end && region->use.resident_bytes && may_be_mallocs(region) &&
             starts.count < MOST_HEAPS;
             start += size)
            vec_push(&starts, start);

    AUTO_FREE char *headers = alloc_resize(NULL, starts.count, GLIBC_HEADER_SIZE);
    pages_read_if_resident(search->pages, starts.items, starts.count, GLIBC_HEADER_SIZE, headers);
    for (size_t i = 0; i < starts.count; i++) {
        const uint64_t start = starts.items[i];
        const uint64_t arena = glibc_find_arena(shape, start, headers + i * GLIBC_HEADER_SIZE);
        if (!arena)
            continue;
        const char *detail = region_map_text(search->map, "arena 0x%" PRIx64, arena);
        vec_push(&search->evidence->parts,
                 (struct region_part){
                     .start = start, .end = start + size, .type = REGION_ARENA, .detail = detail});
        map_put(&search->known_ends, start)->number = start + size;
    }
}

/* Where the block that starts there ends, or 0. */
static uint64_t add_block(struct search *search, uint64_t start, const void *header, uint64_t limit)
{
    const uint64_t size = glibc_find_block(search->evidence->shape, header);
    if (!size || size > limit - start)
        return 0;
    const char *detail = region_map_text(search->map, "block from 0x%" PRIx64, start);
    return vec_push(&search->evidence->parts, (struct region_part){.start = start,
                                                                   .end = start + size,
                                                                   .type = REGION_LARGE_BLOCK,
                                                                   .detail = detail})
        ->end;
}

/* The end of the first thing that begins in so many pages, or 0. */
static uint64_t search_window(struct search *search, uint64_t start, size_t count, uint64_t limit)
{
    uint8_t states[LARGEST_WINDOW];
    uint64_t addresses[LARGEST_WINDOW], end = 0;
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
    for (size_t i = 0; i < resident; i++) {
        const uint64_t found =
            add_block(search, addresses[i], headers + i * GLIBC_HEADER_SIZE, limit);
        search->resident_pages += !found;
        if (found)
            return found;
    }
    return end;
}

/* False if it had to give up. */
static bool find_blocks(struct search *search, struct span span)
{
    const uint64_t page_size = search->pages->page_size;
    const size_t windows = MIN(search->windows + MOST_WINDOWS / 4, (size_t)MOST_WINDOWS);
    const size_t resident_pages =
        MIN(search->resident_pages + MOST_RESIDENT_PAGES / 4, (size_t)MOST_RESIDENT_PAGES);
    for (size_t window = span.is_expected ? 1 : WINDOW_GROWTH;
         span.start < span.stop && !search->pages->failure.error;) {
        const union map_value *known = map_find(&search->known_ends, span.start);
        const size_t count = MIN(window, (span.stop - span.start) / page_size);
        if (!known && window > 1 &&
            (search->windows >= windows || search->resident_pages >= resident_pages))
            return false;
        const uint64_t end =
            known ? known->number : search_window(search, span.start, count, span.limit);
        search->windows += !end && window > 1;
        span.start = end ? page_end(end, page_size) : span.start + count * page_size;
        window = end ? 1 : MIN(window * WINDOW_GROWTH, (size_t)LARGEST_WINDOW);
    }
    return true;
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

static span_list list_spans(const struct region_map *map, uint64_t page_size)
{
    const struct region *regions = map->regions.items;
    span_list spans = {0};
    for (size_t i = 0, last = 0; i < map->regions.count; i++) {
        if (!may_be_mallocs(&regions[i]))
            continue;
        for (last = MAX(last, i); last + 1 < map->regions.count &&
                                  regions[last + 1].start == regions[last].end &&
                                  may_be_mallocs(&regions[last + 1]);)
            last++;
        const uint64_t limit = regions[last].end;
        if (regions[i].use.resident_bytes && limit - regions[i].start >= GLIBC_LEAST_BLOCK)
            vec_push(&spans, (struct span){
                                 .start = regions[i].start,
                                 .stop = MIN(regions[i].end, limit - GLIBC_LEAST_BLOCK + page_size),
                                 .limit = limit});
    }
    return spans;
}

/* All in one go, since a process may have thousands. */
static void try_starts(struct search *search, span_list *spans)
{
    AUTO_FREE uint64_t *starts = alloc_resize(NULL, spans->count, sizeof *starts);
    AUTO_FREE char *headers = alloc_resize(NULL, spans->count, GLIBC_HEADER_SIZE);
    uint64_t reached = 0;
    for (size_t i = 0; i < spans->count; i++)
        starts[i] = spans->items[i].start;
    pages_read_if_resident(search->pages, starts, spans->count, GLIBC_HEADER_SIZE, headers);
    for (size_t i = 0; i < spans->count; i++) {
        struct span *span = &spans->items[i];
        const union map_value *known = map_find(&search->known_ends, span->start);
        if (reached <= span->start)
            reached = known ? known->number
                            : add_block(search, span->start, headers + i * GLIBC_HEADER_SIZE,
                                        span->limit);
        span->is_expected = reached > span->start;
        span->start = page_end(MAX(reached, span->start + 1), search->pages->page_size);
    }
}

/* The longest first. One that is used up starts beyond its stop. */
static int compare_lengths(const void *left, const void *right)
{
    const struct span *a = left, *b = right;
    return COMPARE((int64_t)(b->stop - b->start), (int64_t)(a->stop - a->start))
               ?: COMPARE(a->start, b->start);
}

size_t region_scan_search_malloc(struct page_reader *pages, struct region_map *map,
                                 struct region_evidence *evidence)
{
    struct search search = {.pages = pages, .map = map, .evidence = evidence};
    AUTO_VEC span_list spans = list_spans(map, pages->page_size);
    size_t unsearched = 0;
    note_stacks(&search);
    find_heaps(&search);
    try_starts(&search, &spans);
    vec_sort(&spans, compare_lengths);
    vec_each (span, &spans)
        unsearched += !find_blocks(&search, *span);
    map_free(&search.known_ends);
    return unsearched;
}
