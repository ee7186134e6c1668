#pragma once

/* Groups the leaks that are alike, and leaves out those that the user has excluded. */

#include "libcore/instruments/heap/model/graph.h"
#include "libcore/profile/stack_filter.h"
#include "libcore/profile/stack_list.h"

/* Their roots have the same class, and the same stack or, without stacks, the same size. */
struct leak_group {
    struct alloc_log_amount amount;
    VEC(const struct leak *) leaks; /* by address */
};

struct leak_groups {
    VEC(struct leak_group) items; /* the most bytes first */
    struct alloc_log_amount total, excluded;
};

/*
 * A pattern excludes a leak, with all that it holds, by its root: by a function or library in its
 * stack, by its class, or as "size:BYTES". `stacks` may be NULL.
 */
struct leak_groups leak_groups_find(const struct heap_graph *graph, const struct stack_list *stacks,
                                    const pattern_list *excluded);
void leak_groups_free(struct leak_groups *groups);

static inline const struct block *leak_block(const struct heap_graph *graph,
                                             const struct leak *leak, size_t index)
{
    return &graph->heap->blocks.items[graph->leaked.items[leak->first + index]];
}

/* Appends the patterns of a suppressions file, which are then borrowed from its text. */
bool suppressions_parse(struct buffer *text, pattern_list *patterns);
