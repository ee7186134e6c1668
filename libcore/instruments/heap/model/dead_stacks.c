/*
 * Finds the parts of stacks whose pointers keep nothing alive: below a stack pointer, and in stacks
 * that glibc has cached. The bounds must be known, since a coroutine's may have live data below it.
 */

#include <signal.h>

#include "libcore/instruments/heap/model/graph.h"
#include "libcore/instruments/vm/public.h"

/* A leaf may keep data below its stack pointer. */
enum { RED_ZONE = 128 };

static struct stack_bounds bounds_at(const struct memory_snapshot *snapshot, uint64_t address)
{
    char bytes[GLIBC_DESCRIPTOR_SIZE];
    memory_snapshot_read(snapshot, address, bytes, sizeof bytes);
    return glibc_find_stack((struct memory_shape){sizeof(uint64_t), snapshot->page_size}, address,
                            bytes);
}

static struct range stack_of(const struct memory_snapshot *snapshot,
                             const struct memory_snapshot_thread *thread)
{
    const struct region *region = region_map_find(&snapshot->map, thread->sp);
    if (region && strcmp(region->path ?: "", "[stack]") == 0)
        return (struct range){region->start, region->end};
    const struct stack_bounds bounds = bounds_at(snapshot, thread->descriptor);
    return (struct range){bounds.guard_end, bounds.end};
}

const struct memory_snapshot_thread *
memory_snapshot_find_stack_owner(const struct memory_snapshot *snapshot, uint64_t address)
{
    return vec_find(thread, &snapshot->threads, range_has(stack_of(snapshot, thread), address));
}

/* A quick test for the stackblock, stackblock_size and guardsize of a thread's descriptor. */
static bool may_be_bounds(const struct memory_snapshot *snapshot, uint64_t address,
                          const uint64_t *words)
{
    enum { START, SIZE, GUARD };
    return words[START] + words[SIZE] - address <= 2 * snapshot->page_size && words[GUARD] &&
           !((words[START] | words[SIZE] | words[GUARD]) & (snapshot->page_size - 1));
}

static bool has_guard(const struct memory_snapshot *snapshot, struct stack_bounds bounds)
{
    const struct memory_copy *run = memory_snapshot_next_run(snapshot, bounds.start, NULL);
    return region_map_find(&snapshot->map, bounds.start) && run && run->address >= bounds.guard_end;
}

static bool is_in_use(const struct memory_snapshot *snapshot, struct range stack)
{
    return vec_any(thread, &snapshot->threads,
                   range_has(stack, thread->sp) || range_has(stack, thread->descriptor) ||
                       (!thread->sp && !thread->descriptor));
}

/*
 * Since glibc 2.42 a guard need not be a mapping of its own, so these stacks are found by their
 * descriptors, which still own some blocks.
 */
void heap_add_unused_stacks(struct heap *heap, const struct memory_snapshot *snapshot)
{
    enum { BEFORE_BOUNDS = 2048 };
    vec_each (run, &snapshot->runs) {
        for (size_t i = 0; i + 2 < run->size / sizeof(uint64_t); i++) {
            const uint64_t words[] = {run_word(run, i), run_word(run, i + 1), run_word(run, i + 2)};
            const uint64_t at = run->address + i * sizeof *words;
            if (!may_be_bounds(snapshot, at, words))
                continue;
            const struct stack_bounds bounds = bounds_at(snapshot, at);
            const struct region *region = region_map_find(&snapshot->map, at);
            if (bounds.start == *words && region && region_is_blank(region) &&
                region->start <= bounds.guard_end && has_guard(snapshot, bounds) &&
                !is_in_use(snapshot, (struct range){bounds.start, bounds.end}))
                vec_push(&heap->non_roots, (struct range){bounds.guard_end, at - BEFORE_BOUNDS});
        }
    }
}

/*
 * Whether three words at an address are a stack_t that lies within a stack, around its pointer. In
 * the dead part much else looks like one, so there its flags have to be sound too.
 */
static bool is_nested_stack(const struct memory_snapshot *snapshot, struct range dead,
                            uint64_t address, const uint64_t *words)
{
    enum { START, FLAGS, SIZE, LEAST_SIZE = 2048 };
    const struct region *region = region_map_find(&snapshot->map, words[START]);
    return region && words[START] > dead.start && words[SIZE] >= LEAST_SIZE &&
           words[SIZE] > dead.end + RED_ZONE - words[START] &&
           words[SIZE] <= region->end - words[START] &&
           (!range_has(dead, address) || (uint32_t)words[FLAGS] <= SS_ONSTACK);
}

/*
 * A coroutine or a signal handler may run on an array in a frame. Live frames then lie below the
 * stack pointer, so that stack has no dead part.
 */
static void keep_outer_stacks(const struct memory_snapshot *snapshot, range_list *dead)
{
    ranges_settle(dead);
    if (!dead->count)
        return;
    const struct range all = {dead->items[0].start, dead->items[dead->count - 1].end};
    AUTO_FREE bool *is_outer = alloc_zeroed(dead->count, sizeof *is_outer);
    vec_each (run, &snapshot->runs) {
        for (size_t i = 0; i + 2 < run->size / sizeof(uint64_t); i++) {
            const uint64_t words[] = {run_word(run, i), run_word(run, i + 1), run_word(run, i + 2)};
            const struct range *part = range_has(all, *words) ? ranges_next(dead, *words) : NULL;
            if (part && is_nested_stack(snapshot, *part, run->address + i * sizeof *words, words))
                is_outer[part - dead->items] = true;
        }
    }
    for (size_t i = 0; i < dead->count; i++)
        dead->items[i].end = is_outer[i] ? dead->items[i].start : dead->items[i].end;
}

void heap_add_dead_stacks(struct heap *heap, const struct memory_snapshot *snapshot)
{
    AUTO_VEC range_list dead = {0};
    vec_each (thread, &snapshot->threads) {
        const struct range stack = stack_of(snapshot, thread);
        if (range_has(stack, thread->sp))
            vec_push(&dead, (struct range){stack.start, thread->sp - RED_ZONE});
    }
    keep_outer_stacks(snapshot, &dead);
    vec_each (part, &dead)
        vec_push(&heap->non_roots, *part);
}
