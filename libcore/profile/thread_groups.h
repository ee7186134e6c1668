#pragma once

/*
 * Merges threads with the same or similar stacks into groups, each of which is shown as one tree.
 */

#include "libcore/profile/stack_filter.h"

enum merging {
    MERGE_NONE,
    MERGE_SAME,  /* those with the same set of stacks */
    MERGE_ALIKE, /* those whose most frequent stack is the same */
};

struct thread_group {
    struct profile_thread first; /* its weights are the whole group's, after filtering */
    uint32_t count;
    struct buffer other_names; /* those unlike the first's; among many, * stands for any number */
    bool is_rest;              /* it holds all the threads beyond the limit */
};

struct thread_groups {
    VEC(struct thread_group) items;
    uint32_t *index_by_thread; /* meaningless for a thread of which nothing is shown */
};

void thread_groups_free(struct thread_groups *groups);

/* Unless `limit` is 0, all groups but that many of the busiest are merged into one more. */
struct thread_groups thread_groups_find(struct stack_cursor *cursor, enum merging merging,
                                        size_t limit);
