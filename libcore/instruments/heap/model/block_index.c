#include "libcore/instruments/heap/model/block_index.h"

#include <assert.h>

enum { LARGEST_GAP = 1 << 20, BLOCKS_A_SLICE = 2 };

static uint64_t end_of(const struct block *block)
{
    return block->address + MAX(block->size, 1U);
}

static void add_cluster(struct block_index *index, size_t first, size_t end)
{
    const struct block *blocks = index->blocks->items;
    struct cluster cluster = {{blocks[first].address, end_of(&blocks[end - 1])},
                              .first_slice = index->slices.count};
    const uint64_t size = cluster.range.end - cluster.range.start;
    while (size >> cluster.slice_bits > (end - first) / BLOCKS_A_SLICE)
        cluster.slice_bits++;
    for (uint64_t slice = 0; slice <= size >> cluster.slice_bits; slice++) {
        while (first < end - 1 &&
               end_of(&blocks[first]) <= cluster.range.start + (slice << cluster.slice_bits))
            first++;
        vec_push(&index->slices, (uint32_t)first);
    }
    vec_push(&index->slices, (uint32_t)end - 1);
    vec_push(&index->clusters, cluster);
}

struct block_index block_index_build(const block_list *blocks)
{
    struct block_index index = {blocks};
    for (size_t first = 0, end = 1; first < blocks->count; end++) {
        assert(end == blocks->count ||
               blocks->items[end].address >= end_of(&blocks->items[end - 1]));
        if (end < blocks->count &&
            blocks->items[end].address < end_of(&blocks->items[end - 1]) + LARGEST_GAP)
            continue;
        add_cluster(&index, first, end);
        index.range = (struct range){blocks->items[0].address, end_of(&blocks->items[end - 1])};
        first = end;
    }
    return index;
}

void block_index_free(struct block_index *index)
{
    vec_free(&index->clusters);
    vec_free(&index->slices);
}

uint32_t block_index_search(const struct block_index *index, uint64_t address)
{
    const struct block *blocks = index->blocks->items;
    const struct cluster *cluster = &index->clusters.items[vec_partition(
        &index->clusters, i, index->clusters.items[i].range.end <= address)];
    if (address < cluster->range.start)
        return NO_BLOCK;
    const uint32_t *slice = &index->slices.items[cluster->first_slice] +
                            ((address - cluster->range.start) >> cluster->slice_bits);
    uint32_t low = slice[0];
    for (uint32_t high = slice[1]; low < high;) {
        const uint32_t middle = low + (high - low) / 2;
        if (end_of(&blocks[middle]) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return address >= blocks[low].address ? low : NO_BLOCK;
}
