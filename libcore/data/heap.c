#include "libcore/data/heap.h"

const char *const plain_contents[] = {
    [CONTENTS_UNKNOWN] = "non-object", [CONTENTS_STRING] = "string"};

void heap_free(struct heap *heap)
{
    vec_free(&heap->blocks);
    vec_free(&heap->arenas);
    vec_free(&heap->inert);
    vec_free(&heap->contents);
    vec_free(&heap->damages);
    *heap = (struct heap){0};
}

struct ledger_amount heap_total(const struct heap *heap)
{
    struct ledger_amount total = {heap->blocks.count};
    vec_each (block, &heap->blocks)
        total.bytes += block->size;
    return total;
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
