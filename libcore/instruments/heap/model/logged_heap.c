#include "libcore/instruments/heap/model/parsed_log.h"

struct filler {
    const struct memory_snapshot *snapshot;
    struct heap *heap;
    struct map damages; /* by block */
};

static uint64_t find_damage(const struct memory_snapshot *snapshot, uint64_t start, size_t size)
{
    uint8_t bytes[1 << 16];
    memory_snapshot_read(snapshot, start, bytes, size);
    for (size_t i = 0; i < size; i++)
        if (bytes[i] != BYTE_GUARD)
            return start + i;
    return 0;
}

static void take_block(void *context, const struct alloc_log_block *record, uint32_t stack)
{
    struct filler *filler = context;
    const uint64_t before = alloc_log_guard_before(record);
    const uint64_t damage =
        find_damage(filler->snapshot, record->address + record->size, record->guard_after)
            ?: find_damage(filler->snapshot, record->address - before, before);
    if (damage)
        map_put(&filler->damages, record->address)->number = damage;
    if (filler->heap->blocks.count < MIN(filler->heap->block_limit ?: SIZE_MAX, (size_t)MAX_BLOCKS))
        vec_push(&filler->heap->blocks,
                 (struct block){.address = record->address, .size = record->size, .stack = stack});
}

void parsed_log_fill_heap(struct parsed_log *log, const struct memory_snapshot *snapshot,
                          struct heap *heap)
{
    struct filler filler = {snapshot, heap};
    heap->blocks.count = 0;
    parsed_log_each_block(log, take_block, &filler);
    heap->is_logged = true;
    vec_each (pool, &log->pools) {
        const struct range range = {pool->start, pool->start + pool->size};
        vec_push(&heap->non_roots, range);
        vec_push(&heap->extents, range);
    }

    /* Only a program that has written over its allocation log has blocks that overlap. */
    uint32_t kept = 0;
    uint64_t end = 0;
    blocks_sort(&heap->blocks);
    vec_each (block, &heap->blocks) {
        const union map_value *damage = map_find(&filler.damages, block->address);
        if (block->address < end)
            continue;
        if (damage)
            vec_push(&heap->damages,
                     (struct guard_damage){.block = kept, .address = damage->number});
        end = block->address + MAX(block->size, 1U);
        /* Of another allocator, and of guarded blocks, we know only the pages that have blocks. */
        ranges_append(&heap->extents, page_start(block->address, snapshot->page_size),
                      page_end(end, snapshot->page_size));
        heap->blocks.items[kept++] = *block;
    }
    heap->blocks.count = kept;
    map_free(&filler.damages);
}
