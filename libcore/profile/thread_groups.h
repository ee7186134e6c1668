#pragma once

/* Threads that are shown as one. */

#include "libcore/profile/stack_filter.h"

enum merging {
    MERGE_NONE,
    MERGE_SAME,  /* those with the same set of stacks */
    MERGE_ALIKE, /* those whose most frequent stack is the same */
};

struct thread_group {
    struct profile_thread
        first; /* with the weights of them all, as far as the stack filter shows them */
    uint32_t count;
    bool is_rest; /* they have in common only that there were too many groups */
};

struct thread_groups {
    VEC(struct thread_group) items;
    uint32_t *index_by_thread; /* meaningless for a thread of which nothing is shown */
};

void thread_groups_free(struct thread_groups *groups);

/* Beyond the `limit` busiest groups, unless that is 0, the rest make one more. */
struct thread_groups thread_groups_find(struct stack_cursor *cursor, enum merging merging,
                                        size_t limit);
