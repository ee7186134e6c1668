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
