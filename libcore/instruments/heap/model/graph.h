#pragma once

/*
 * Finds which blocks can still be reached, as a conservative garbage collector marks them.
 *
 * The roots are the registers, the pointers that the kernel keeps, and all copied memory outside
 * the blocks and the heap's `non_roots`. Marking goes breadth first and notes each block's parent,
 * which gives the shortest path that -traceTree shows. What stays unmarked is leaked, and is split
 * into trees, each under a block that no other leak holds.
 *
 * Any aligned word that points into a block or just past it counts as a pointer to it, whatever its
 * upper bits hold, and so does its exact address in a word that is not aligned. So a leak can be
 * missed, but a block that is pointed at is never called one.
 */

#include "libcore/instruments/heap/model/block_index.h"

/* In place of a parent: the block is held by a root, or is the first of a leak. */
#define FROM_OUTSIDE (UINT32_MAX - 1)
#define LEAK_ROOT (UINT32_MAX - 2)

/* A block that no other leak holds, or one of a cycle that none does, with all that it holds. */
struct leak {
    uint32_t first, count; /* in the graph's `leaked`, the root first */
    uint64_t bytes;
    bool is_cycle;
};

struct heap_graph {
    const struct memory_snapshot *snapshot;
    const struct heap *heap;
    struct block_index index;
    uint32_t *parents;    /* by block: the one before it on a shortest way to it */
    VEC(uint32_t) leaked; /* each after its parent */
    VEC(struct leak) leaks;
    uint64_t address_mask;
};

/*
 * The graph borrows the snapshot and the heap, whose non-roots have to be settled. Unless
 * `suspects` is NULL only its blocks can be leaks, and any other that nothing points to counts as a
 * root.
 */
struct heap_graph heap_graph_build(const struct memory_snapshot *snapshot, const struct heap *heap,
                                   const block_list *suspects);
void heap_graph_free(struct heap_graph *graph);

bool heap_graph_is_leaked(const struct heap_graph *graph, uint32_t block);

/* Where a pointer is kept: in a block, a thread's register or the kernel, or else at an address. */
struct reference {
    uint32_t block;
    const struct memory_snapshot_thread *thread;
    uint64_t address, value;
    const struct kernel_pointer *in_kernel;
};

typedef VEC(struct reference) reference_list;

/* Appends up to `limit` references to a block, those from roots first, and counts them all. */
size_t heap_graph_find_references(const struct heap_graph *graph, uint32_t block, size_t limit,
                                  reference_list *references);
/* The reference to a block from its parent. Not for a leak's root. */
struct reference heap_graph_find_holder(const struct heap_graph *graph, uint32_t block);

/* Adds the parts of stacks that hold only what functions left behind as they returned. */
void heap_add_dead_stacks(struct heap *heap, const struct memory_snapshot *snapshot);
/* Adds the stacks that glibc keeps of threads that have ended, or that a fork has left behind. */
void heap_add_unused_stacks(struct heap *heap, const struct memory_snapshot *snapshot);
/* The thread that has its stack there, and then its static thread-local storage too, or NULL. */
const struct memory_snapshot_thread *
memory_snapshot_find_stack_owner(const struct memory_snapshot *snapshot, uint64_t address);
