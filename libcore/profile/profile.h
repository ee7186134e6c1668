#pragma once

/*
 * A profile sums the weights of samples by thread and stack. It grows with the number of distinct
 * stacks, not with time.
 */

#include "libcore/base/intern.h"
#include "libcore/profile/stack_list.h"
#include "libcore/record/event.h"
#include "libcore/record/process.h"

struct profile_thread {
    pid_t tid, pid;
    char name[THREAD_NAME_SIZE];
    uint64_t weight, running_weight;
    uint64_t gil_weight, gil_wait_weight; /* while it held the GIL, and while it waited for it */
    uint32_t task_count; /* if the tid is negative, it is no thread but so many equal tasks */
    /* Set only from a recording, where a tid may be reused: its number, and its main thread's. */
    uint32_t number, leader;
    const char *process_name; /* in a live profile, only a main thread has this */
};

struct profile_entry {
    uint32_t thread, stack; /* indexes into `threads` and `stacks` */
    uint64_t weight, running_weight, count;
    unsigned cpu; /* its number plus 1, or 0 unless split by CPU */
};

/* The waits for one mutex while one thread had it. */
struct contention {
    struct lock_wait lock;
    pid_t first_waiter;
    bool has_more; /* than one waiter */
    uint64_t weight;
};

/* Zero is an empty one. */
struct profile {
    VEC(struct profile_thread) threads;
    VEC(struct profile_entry) entries;
    VEC(struct module) modules; /* without their descriptors */
    VEC(struct contention) contentions;
    bool has_runtime_lock; /* one was waited for, even if it is in no contention */
    bool has_task_lock;    /* one of those was waited for by a task */
    struct process_info info;
    struct intern_pool stacks;
    const struct stack_list *borrowed; /* used instead of `stacks`, or NULL */
    uint64_t samples; /* the entries' counts, or their weights where they have none */
    uint64_t ticks, lost;
    int64_t started_ns, elapsed_ns;
    uint64_t weight, guessed_weight, pseudo_frame_weights[PSEUDO_COUNT];

    struct intern_pool texts;
    struct map thread_index, entry_index, contention_index;
};

void profile_free(struct profile *profile);
/* Events of other kinds than it needs are ignored. */
void profile_take(struct profile *profile, const struct event *event);

/* Only for a profile with `borrowed` stacks. The entry's thread has to be there already. */
void profile_add_entry(struct profile *profile, const struct profile_entry *entry);

/* NULL if there is none. */
const struct profile_thread *profile_find_thread(const struct profile *profile, pid_t tid);
struct stack profile_stack(const struct profile *profile, const struct profile_entry *entry);
