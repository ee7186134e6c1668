/* Who keeps a block alive: the pointers to it, each with a shortest way back to a root. */

#include <inttypes.h>

#include "libcore/base/text.h"
#include "libcore/instruments/heap/scan.h"

enum { MOST_REFERENCES = 12, STEPS_AT_EACH_END = 6 };

static const char *describe_location(struct heap_scan *scan, const struct reference *reference)
{
    struct region_map *map = &scan->snapshot.map;
    struct module_map *module_map = scan->reader->module_map;
    const uint64_t address = reference->address;
    if (reference->in_kernel)
        return reference->in_kernel->epoll_fd < 0
                   ? "the kernel, as the value of a timer"
                   : region_map_text(map, "the kernel, as data of epoll descriptor %d",
                                     reference->in_kernel->epoll_fd);
    const struct memory_snapshot_thread *thread =
        reference->thread ?: memory_snapshot_find_stack_owner(&scan->snapshot, address);
    if (thread)
        return region_map_text(map, "%s of thread %d (%s)",
                               reference->thread ? "a register"
                               : thread->tid == scan->process.id.pid
                                   ? "the stack"
                                   : "the stack or thread-local storage",
                               thread->tid, thread->name);
    uint64_t offset;
    const struct placed_image *placed = module_map_find(module_map, address);
    const char *symbol = module_map_symbol(module_map, address, &offset);
    const char *module = placed ? text_base_name(placed->module->module.path) : NULL;
    if (symbol)
        return region_map_text(map, "the variable %s + %" PRIu64 " (in %s)", symbol, offset,
                               module);
    if (placed)
        return region_map_text(map, "the data of %s, at offset 0x%" PRIx64, module,
                               address - placed->range.start);
    const struct region *region = region_map_find(map, address);
    vec_each (other, &scan->snapshot.threads)
        if (region && region == region_map_find(map, other->descriptor))
            return region_map_text(map,
                                   "the region with the thread-local storage of thread %d (%s)",
                                   other->tid, other->name);
    return region && region->path ? region->path : "anonymous memory";
}

static void add_step(struct heap_scan *scan, struct trace_step step)
{
    step.location =
        step.reference.block == NO_BLOCK ? describe_location(scan, &step.reference) : NULL;
    vec_push(&scan->trace.steps, step);
}

static void add_path(struct heap_scan *scan, struct reference first)
{
    const struct heap_graph *graph = &scan->graph;
    struct trace_step step = {.reference = first,
                              .is_leaked = heap_graph_is_leaked(graph, first.block)};
    size_t length = 0;
    add_step(scan, step);
    for (uint32_t block = first.block; block < LEAK_ROOT; block = graph->parents[block])
        length++;
    for (uint32_t block = first.block, done = 0;
         block < LEAK_ROOT && graph->parents[block] != LEAK_ROOT; block = graph->parents[block]) {
        if (++done > STEPS_AT_EACH_END && length - done >= STEPS_AT_EACH_END) {
            step.skipped++;
            continue;
        }
        step.depth++;
        step.reference = heap_graph_find_holder(graph, block);
        add_step(scan, step);
        step.skipped = 0;
    }
}

void scan_trace(struct heap_scan *scan, uint64_t address)
{
    struct heap_trace *trace = &scan->trace;
    AUTO_VEC reference_list references = {0};
    trace->block = block_index_find(&scan->graph.index, address);
    if (trace->block == NO_BLOCK)
        return;
    trace->reference_count =
        heap_graph_find_references(&scan->graph, trace->block, MOST_REFERENCES, &references);

    /* The one that keeps it alive comes first, however many others there are. */
    struct reference holder = {NO_BLOCK};
    if (scan->graph.parents[trace->block] != LEAK_ROOT)
        add_path(scan, holder = heap_graph_find_holder(&scan->graph, trace->block));
    vec_each (reference, &references)
        if (reference->address != holder.address || reference->thread != holder.thread ||
            reference->in_kernel != holder.in_kernel || !holder.value)
            add_path(scan, *reference);
}
