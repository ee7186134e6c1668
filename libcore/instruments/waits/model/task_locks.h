#pragma once

/*
 * Judges the locks that goroutines wait for, from two looks at them.
 *
 * Go records no owner, so no cycle can be followed. A lock is changing hands if any of its waiters
 * has moved. If none has, it is taken to be stuck, as a guess. It is left in doubt instead if there
 * is a likely owner that may yet release it:
 *
 * - a task or thread that is further on in the function that asks for the lock, as the one worker
 *   of a pool is that waits for the next job;
 * - a task that there was no time to see;
 * - a running thread, if this is the only such lock, since a cycle takes two;
 * - a thread that is stuck, which is then the better finding.
 *
 * A send on a channel and a wait for one of asyncio's locks are always left in doubt.
 */

#include "libcore/instruments/waits/model/wait_graph.h"

/* A task that waits for a lock. Its texts and its stack belong to the graph. */
struct task_wait {
    uint64_t id, turns;
    const char *noun;
    struct runtime_facts runtime;
};

/* Zero is an empty one. */
struct task_snapshot {
    VEC(struct task_wait) waits;
    struct map last_lines; /* by function: the highest line at which one of the others is */
    bool is_cut;           /* not all tasks were seen */
};

void task_snapshot_free(struct task_snapshot *look);
/* Notes where a task or a thread is that waits for no lock. */
void task_snapshot_add_other(struct task_snapshot *look, struct program_stack stack);

/*
 * Appends a waiter for each group of equal tasks in the first look, and adds the threads to the
 * second's others. `thread` is the index of their process's first waiter. The threads must have had
 * their second look.
 */
void task_locks_judge(struct wait_graph *graph, size_t thread, const struct task_snapshot *first,
                      struct task_snapshot *second, int64_t waited_ns);
