#include "libcore/instruments/heap/model/heap.h"

const char *const plain_contents[] = {
    [CONTENTS_UNKNOWN] = "non-object", [CONTENTS_STRING] = "string"};

void heap_free(struct heap *heap)
{
    vec_free(&heap->blocks);
    vec_free(&heap->arenas);
    vec_free(&heap->non_roots);
    vec_free(&heap->extents);
    vec_free(&heap->kernel_pointers);
    vec_free(&heap->contents);
    vec_free(&heap->damages);
    *heap = (struct heap){0};
}

struct alloc_log_amount heap_total(const struct heap *heap)
{
    return (struct alloc_log_amount){.blocks = heap->blocks.count,
                                     .bytes = vec_sum(block, &heap->blocks, block->size)};
}

static uint64_t count_copied(const struct memory_snapshot *snapshot, uint64_t start, uint64_t end)
{
    uint64_t bytes = 0;
    for (const struct memory_copy *run;
         start < end && (run = memory_snapshot_next_run(snapshot, start, NULL)) &&
         run->address < end;
         start = run->address + run->size)
        bytes += MIN(end, run->address + run->size) - MAX(start, run->address);
    return bytes;
}

struct heap_coverage heap_measure_coverage(const struct heap *heap,
                                           const struct memory_snapshot *snapshot)
{
    struct heap_coverage coverage = {0};
    vec_each (region, &snapshot->map.regions) {
        const struct memory_use *use = &region->use;
        const uint64_t anonymous =
            !region->shared ? use->anonymous_bytes + use->swapped_bytes + use->hugetlb_bytes
            : region_is_shared_anonymously(region) ? memory_in_use(use)
                                                   : 0;
        uint64_t outside = 0;
        for (uint64_t start = region->start; start < region->end;) {
            const struct range *extent = ranges_next(&heap->extents, start);
            outside += count_copied(snapshot, start,
                                    MIN(extent ? extent->start : UINT64_MAX, region->end));
            start = extent ? extent->end : region->end;
        }
        coverage.anonymous_bytes += anonymous;
        /* A page that was only ever read is copied too, but takes no memory. */
        coverage.outside_bytes += MIN(outside, anonymous);
    }
    return coverage;
}

void blocks_sort(block_list *blocks)
{
    enum { DIGIT_BITS = 11, DIGITS = 1 << DIGIT_BITS };
    AUTO_FREE struct block *spare = alloc_resize(NULL, blocks->capacity, sizeof *spare);
    uint64_t differing = 0;
    vec_each (block, blocks)
        differing |= block->address ^ blocks->items->address;
    while (differing) {
        const int shift = __builtin_ctzll(differing);
        struct block *sorted = spare;
        size_t places[DIGITS + 1] = {0};
        vec_each (block, blocks)
            places[(block->address >> shift) % DIGITS + 1]++;
        for (size_t digit = 1; digit < DIGITS; digit++)
            places[digit] += places[digit - 1];
        vec_each (block, blocks)
            sorted[places[(block->address >> shift) % DIGITS]++] = *block;
        spare = blocks->items;
        blocks->items = sorted;
        differing &= ~((uint64_t)(DIGITS - 1) << shift);
    }
}

struct block *block_list_find(const block_list *blocks, uint64_t address)
{
    const size_t i = vec_partition(blocks, j, blocks->items[j].address < address);
    return i < blocks->count && blocks->items[i].address == address ? &blocks->items[i] : NULL;
}
