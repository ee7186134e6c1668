#pragma once

/* Finds the block that an address lies in, in a time that does not grow with their number. */

#include "libcore/instruments/heap/model/heap.h"

/* Blocks that lie close together, with the first one of each equal slice of their addresses. */
struct cluster {
    struct range range;
    unsigned slice_bits;
    size_t first_slice;
};

struct block_index {
    const block_list *blocks;
    struct range range;
    VEC(struct cluster) clusters;
    VEC(uint32_t) slices;
};

/* It borrows the blocks. */
struct block_index block_index_build(const block_list *blocks);
void block_index_free(struct block_index *index);

uint32_t block_index_search(const struct block_index *index, uint64_t address);

/* NO_BLOCK if there is none. A block of size 0 holds just its own address. */
static inline uint32_t block_index_find(const struct block_index *index, uint64_t address)
{
    return range_has(index->range, address) ? block_index_search(index, address) : NO_BLOCK;
}
