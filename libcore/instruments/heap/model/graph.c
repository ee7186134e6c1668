#include "libcore/instruments/heap/model/graph.h"

#include <assert.h>

/* Gets each word that points to a block. `place` says where that word is. */
struct visitor {
    void (*visit)(struct visitor *visitor, uint32_t block);
    const struct heap_graph *graph;
    bool reads_unaligned;
    const struct memory_copy *hint;
    struct reference place;
};

/*
 * The block that a word points into, or else just past. What points past a block at the end of its
 * mapping is meant for the next mapping.
 */
static uint32_t find_target(const struct heap_graph *graph, uint64_t word)
{
    const uint64_t address = word & graph->address_mask;
    if (address - graph->index.range.start > graph->index.range.end - graph->index.range.start)
        return NO_BLOCK;
    const uint32_t block = block_index_find(&graph->index, address);
    if (block != NO_BLOCK ||
        (!graph->heap->is_logged && address == page_start(address, graph->snapshot->page_size)))
        return block;
    return block_index_find(&graph->index, address - 1);
}

/* Halves of two words look like a pointer too easily, so only a block's very address counts. */
static uint32_t find_unaligned_target(const struct heap_graph *graph, uint64_t word)
{
    enum { BLOCK_ALIGNMENT = 16 };
    if (word % BLOCK_ALIGNMENT)
        return NO_BLOCK;
    const uint32_t block = block_index_find(&graph->index, word);
    return block != NO_BLOCK && graph->heap->blocks.items[block].address == word ? block : NO_BLOCK;
}

static void scan_bytes(struct visitor *visitor, uint64_t address, const char *bytes, size_t size)
{
    const size_t step = visitor->reads_unaligned ? 1 : sizeof(uint64_t);
    for (size_t at = -address % step; at + sizeof(uint64_t) <= size; at += step) {
        uint64_t word;
        memcpy(&word, bytes + at, sizeof word);
        const uint32_t block = (address + at) % sizeof word
                                   ? find_unaligned_target(visitor->graph, word)
                                   : find_target(visitor->graph, word);
        if (block != NO_BLOCK) {
            visitor->place.address = address + at;
            visitor->place.value = word;
            visitor->visit(visitor, block);
        }
    }
}

static void scan_range(struct visitor *visitor, uint64_t start, uint64_t end)
{
    while (start < end &&
           (visitor->hint =
                memory_snapshot_next_run(visitor->graph->snapshot, start, visitor->hint)) &&
           (start = MAX(start, visitor->hint->address)) < end) {
        const struct memory_copy *run = visitor->hint;
        const uint64_t size = MIN(end, run->address + run->size) - start;
        scan_bytes(visitor, start, run->bytes + (start - run->address), size);
        start += size;
    }
}

static void scan_block(struct visitor *visitor, uint32_t index)
{
    const struct block *block = &visitor->graph->heap->blocks.items[index];
    visitor->place.block = index;
    scan_range(visitor, block->address, block->address + block->size);
}

static void scan_between_blocks(struct visitor *visitor, uint64_t start, uint64_t end)
{
    const block_list *blocks = &visitor->graph->heap->blocks;
    const struct block *items = blocks->items;
    for (size_t i = vec_partition(blocks, j, items[j].address + items[j].size <= start);
         i < blocks->count && items[i].address < end; i++) {
        scan_range(visitor, start, items[i].address);
        start = items[i].address + items[i].size;
    }
    scan_range(visitor, start, end);
}

static void scan_roots(struct visitor *visitor)
{
    uint64_t start = 0;
    visitor->place = (struct reference){NO_BLOCK};
    vec_each (range, &visitor->graph->heap->non_roots) {
        assert(range->start >= start);
        scan_between_blocks(visitor, start, range->start);
        start = range->end;
    }
    scan_between_blocks(visitor, start, UINT64_MAX);
    vec_each (thread, &visitor->graph->snapshot->threads) {
        visitor->place.thread = thread;
        scan_bytes(visitor, 0, thread->registers.bytes, thread->registers.size);
    }
    visitor->place.thread = NULL;
    vec_each (pointer, &visitor->graph->heap->kernel_pointers) {
        visitor->place.in_kernel = pointer;
        scan_bytes(visitor, 0, (const char *)&pointer->value, sizeof pointer->value);
    }
    visitor->place.in_kernel = NULL;
}

/* A breadth-first search. Its queue is also the list of the blocks that it has marked. */
struct marker {
    struct visitor visitor;
    uint32_t *parents, *queue;
    size_t count;
    uint32_t root;
    bool has_met_root;
};

static void mark(struct visitor *visitor, uint32_t block)
{
    struct marker *marker = CONTAINER_OF(visitor, struct marker, visitor);
    marker->has_met_root |= block == marker->root && visitor->place.block != block;
    if (marker->parents[block] != NO_BLOCK)
        return;
    marker->parents[block] = visitor->place.block == NO_BLOCK ? FROM_OUTSIDE : visitor->place.block;
    marker->queue[marker->count++] = block;
}

static void mark_queued(struct marker *marker, size_t first)
{
    for (size_t i = first; i < marker->count; i++)
        scan_block(&marker->visitor, marker->queue[i]);
}

static struct leak mark_leak(struct marker *marker, uint32_t root)
{
    const size_t first = marker->count;
    marker->root = marker->queue[marker->count++] = root;
    marker->parents[root] = LEAK_ROOT;
    marker->has_met_root = false;
    mark_queued(marker, first);
    return (struct leak){.first = (uint32_t)first,
                         .count = (uint32_t)(marker->count - first),
                         .is_cycle = marker->has_met_root};
}

/*
 * A first round starts from each leaked block that no earlier start has reached. A later start may
 * hold an earlier one but never the reverse, so a second round, backwards, leaves the true roots.
 */
static void find_leaks(struct heap_graph *graph, struct marker *marker)
{
    AUTO_VEC VEC(uint32_t) starts = {0};
    marker->count = 0;
    for (uint32_t block = 0; block < graph->heap->blocks.count; block++)
        if (marker->parents[block] == NO_BLOCK)
            mark_leak(marker, *vec_push(&starts, block));
    const size_t leaked_count = marker->count;
    while (marker->count)
        marker->parents[marker->queue[--marker->count]] = NO_BLOCK;
    for (size_t i = starts.count; i-- > 0;)
        if (marker->parents[starts.items[i]] == NO_BLOCK)
            vec_push(&graph->leaks, mark_leak(marker, starts.items[i]));
    assert(marker->count == leaked_count);
    vec_each (leak, &graph->leaks)
        for (size_t i = leak->first; i < leak->first + leak->count; i++)
            leak->bytes += graph->heap->blocks.items[marker->queue[i]].size;
}

/* Tags and NaN-boxing use the bits above the 47 of an address, or above as many as it needs. */
static uint64_t find_address_mask(const struct block_index *index)
{
    return UINT64_MAX >> __builtin_clzll(index->range.end | UINT64_C(1) << 46);
}

static void keep_others_alive(struct marker *marker, const block_list *suspects)
{
    const block_list *blocks = &marker->visitor.graph->heap->blocks;
    const size_t first = marker->count;
    for (uint32_t block = 0; block < blocks->count; block++) {
        if (marker->parents[block] == NO_BLOCK &&
            !block_list_has(suspects, &blocks->items[block])) {
            marker->parents[block] = FROM_OUTSIDE;
            marker->queue[marker->count++] = block;
        }
    }
    mark_queued(marker, first);
}

struct heap_graph heap_graph_build(const struct memory_snapshot *snapshot, const struct heap *heap,
                                   const block_list *suspects)
{
    const size_t count = heap->blocks.count;
    struct heap_graph graph = {.snapshot = snapshot,
                               .heap = heap,
                               .index = block_index_build(&heap->blocks),
                               .parents = alloc_resize(NULL, count, sizeof *graph.parents)};
    memset(graph.parents, UINT8_MAX, count * sizeof *graph.parents);
    vec_reserve(&graph.leaked, count);
    struct marker marker = {.visitor = {mark, &graph},
                            .parents = graph.parents,
                            .queue = graph.leaked.items,
                            .root = NO_BLOCK};
    graph.address_mask = find_address_mask(&graph.index);
    scan_roots(&marker.visitor);
    mark_queued(&marker, 0);
    /* Packed structures are rare, and searching for them is slow. */
    if (marker.count < count) {
        marker.visitor.reads_unaligned = true;
        scan_roots(&marker.visitor);
        mark_queued(&marker, 0);
    }
    if (suspects)
        keep_others_alive(&marker, suspects);
    find_leaks(&graph, &marker);
    graph.leaked.count = marker.count;
    return graph;
}

void heap_graph_free(struct heap_graph *graph)
{
    block_index_free(&graph->index);
    free(graph->parents);
    vec_free(&graph->leaked);
    vec_free(&graph->leaks);
}

bool heap_graph_is_leaked(const struct heap_graph *graph, uint32_t block)
{
    while (block < LEAK_ROOT)
        block = graph->parents[block];
    return block == LEAK_ROOT;
}

struct search {
    struct visitor visitor;
    uint32_t wanted;
    size_t limit, count;
    reference_list *found;
};

static void note_reference(struct visitor *visitor, uint32_t block)
{
    struct search *search = CONTAINER_OF(visitor, struct search, visitor);
    if (block == search->wanted && visitor->place.block != block && search->count++ < search->limit)
        vec_push(search->found, visitor->place);
}

size_t heap_graph_find_references(const struct heap_graph *graph, uint32_t block, size_t limit,
                                  reference_list *references)
{
    struct search search = {{note_reference, graph, .reads_unaligned = true},
                            .wanted = block,
                            .limit = limit,
                            .found = references};
    scan_roots(&search.visitor);
    for (uint32_t other = 0; other < graph->heap->blocks.count; other++)
        scan_block(&search.visitor, other);
    return search.count;
}

struct reference heap_graph_find_holder(const struct heap_graph *graph, uint32_t block)
{
    AUTO_VEC reference_list found = {0};
    struct search search = {{note_reference, graph, .reads_unaligned = true},
                            .wanted = block,
                            .limit = 1,
                            .found = &found};
    assert(graph->parents[block] != LEAK_ROOT);
    if (graph->parents[block] == FROM_OUTSIDE)
        scan_roots(&search.visitor);
    else
        scan_block(&search.visitor, graph->parents[block]);
    const struct reference holder = found.count ? found.items[0] : (struct reference){NO_BLOCK};
    return holder;
}
