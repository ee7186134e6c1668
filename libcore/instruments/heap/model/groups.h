#pragma once

/* Sums up blocks by what they have in common: size, class, caller or stack. */

#include "libcore/base/intern.h"
#include "libcore/instruments/heap/model/sites.h"

enum group_by {
    BY_SIZE = 1 << 0,       /* exact, and so only for a heap */
    BY_SIZE_CLASS = 1 << 1, /* only for allocations */
    BY_CONTENTS = 1 << 2,
    BY_CALLER = 1 << 3,
    BY_STACK = 1 << 4,
};

/* What it is not grouped by is -1 or NULL. Its texts belong to its list. */
struct block_group {
    uint64_t key;
    int64_t size, size_class;
    const char *contents, *caller;
    uint32_t stack;                            /* of its first block, or NO_STACK */
    struct alloc_log_amount amounts[MEASURES]; /* a heap has only the live ones */
    double percent; /* of all the bytes of the measure that was asked for */
};

/* Set `by`, of enum likeness, and zero the rest. */
struct group_list {
    unsigned by;
    bool has_history; /* it is of allocations, and so has peaks and totals */
    VEC(struct block_group) items;
    struct map index, callers;
    struct intern_pool texts;
};

void group_list_free(struct group_list *groups);
#define AUTO_GROUPS CLEANUP(group_list_free)

/* The group of blocks that are like this one, which is added if it is new. */
struct block_group *groups_find(struct group_list *groups, struct block_group like);
struct block_group *groups_find_block(struct group_list *groups, const struct heap *heap,
                                      const struct stack_list *stacks, const struct block *block);
struct block_group *groups_find_site(struct group_list *groups,
                                     const struct allocations *allocations,
                                     const struct counted_site *site);

void groups_add_heap(struct group_list *groups, const struct heap *heap,
                     const struct stack_list *stacks);
void groups_add_allocations(struct group_list *groups, const struct allocations *allocations,
                            enum measure measure);

/*
 * Names a stack's innermost location outside the C and C++ libraries, or else its innermost, like
 * "parse (parser.c:12)". The text replaces that of `out` and is not escaped. NULL without a stack.
 */
const char *stack_caller(struct buffer *out, const struct stack_list *stacks, uint64_t number);
