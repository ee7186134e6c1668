#pragma once

/*
 * The graph of which threads wait for which, and the solver that finds the root causes in it.
 *
 * A node is a waiter: one thread, as two looks a moment apart found it. Its edges are its holders,
 * the threads or processes that could end its wait. wait_graph_solve() works in four steps:
 *
 * 1. Each holder is tied to a waiter. A holder that is a whole process is represented by one of its
 *    threads: a stuck one, else a running one, else the first.
 * 2. A waiter is stuck if it has stayed in a wait that should be short (wait_can_be_stuck()), or if
 *    it waits for others and all of those are stuck. Its `next` is then a stuck holder.
 * 3. A waiter that is not stuck is uncertain if its wait is unknown, if it depends on one that is
 *    stuck or uncertain, or if no thread that could wake it can itself be woken.
 * 4. Following `next` from a stuck waiter ends at a root, or in a cycle, which is a deadlock. All
 *    whose roots have the same cause make one finding, in which similar waiters make one group.
 *
 * A language runtime's lock may be held for long by design, as by the one worker of a pool that
 * waits for the next job. So a wait for it is stuck only if the owner is. task_locks.h judges the
 * locks of goroutines, which have no owner.
 *
 * If the process that was asked about is not stuck, its one finding lists what its threads do.
 */

#include "libcore/base/intern.h"
#include "libcore/instruments/waits/model/runtime_facts.h"
#include "libcore/instruments/waits/model/wait_kinds.h"

/* Somebody who could end a wait. */
struct holder {
    pid_t pid;
    pid_t tid;                   /* 0 if it may be any thread of the process */
    bool guess;                  /* the evidence points to it, but does not prove it */
    const struct waiter *waiter; /* what it is doing; set by the solver, NULL if it has gone */
};

/* Who can end an idle wait, or one for a pipe's input. */
enum waker {
    WAKER_EXTERNAL, /* time, a signal, a terminal, a new client */
    WAKER_PEER,     /* only its holders, or with `holds_other_end` its own process */
    WAKER_UNSEEN,   /* whoever signals its condition variable or eventfd */
};

/* What can be told of an unknown wait. */
enum wait_detail {
    DETAIL_NONE,
    DETAIL_SEMAPHORE,
    DETAIL_CONDITION, /* all the other threads wait too */
    DETAIL_PARKED,    /* on a condition variable, which its runtime may use for a lock */
    DETAIL_WRITE,
    DETAIL_CYCLE, /* for input, and all who could send it are waiting too */
    DETAILS,
};

/*
 * A thread, whether it waits or not; or, with a tid of 0, equal tasks that wait for a lock. Texts
 * are NULL where unknown, and belong to the graph.
 */
struct waiter {
    struct thread_facts facts;
    struct runtime_facts runtime;
    struct task_facts tasks;
    const char *process_name;
    uint32_t process_threads;
    const char *stack; /* the kernel's: names with blanks between, innermost first */
    const char *path, *mount, *cgroup;
    bool mount_is_guess;
    bool may_be_slow; /* the one that it waits for has run meanwhile */
    bool holds_mmap_lock;
    bool lacks_holder;  /* somebody could end the wait, but was not found */
    bool steady;        /* two looks found it in the same wait */
    bool moving;        /* it ran between them all the same */
    bool has_new_owner; /* its runtime's lock changed hands between them */
    bool holds_other_end;
    bool is_lock_stuck; /* its runtime's lock will not be released */
    enum waker waker;
    enum wait_detail detail;
    int64_t waited_ns;
    VEC(struct holder) holders; /* of an idle one, those whose input it would take */

    /* Set by the solver. */
    bool stuck;
    bool is_uncertain;         /* not known to be stuck, nor known not to be */
    const struct holder *next; /* the holder that is stuck in its turn, if any */
};

/* Threads that wait alike. */
struct wait_group {
    VEC(const struct waiter *) members;
    unsigned distance; /* from the root */
};

/* One cause, and all that waits because of it. */
struct finding {
    const struct waiter *root;
    bool stuck;                            /* false for a process that is fine */
    bool is_uncertain;                     /* we cannot tell whether it is fine */
    const struct waiter *stuck_descendant; /* of a process that waits for it, but is not stuck */
    bool deadlock, guess;
    size_t cycle_length, thread_count;
    VEC(struct wait_group) groups; /* nearest to the root first */
};

struct wait_graph {
    VEC(struct waiter) waiters; /* the threads of one process are together; tasks come last */
    struct intern_pool texts;
    VEC(struct finding) findings; /* the one with the most threads first */
};

void wait_graph_free(struct wait_graph *graph);

static inline const char *waiter_thread_name(const struct waiter *waiter)
{
    return waiter->runtime.thread_name ?: waiter->facts.name;
}

/* Whether it is stuck whatever the others do. */
bool waiter_is_stuck_itself(const struct waiter *waiter);
/* The program's frames that all its members have, or none if those differ. */
struct program_stack wait_group_stack(const struct wait_group *group);

/* Sets the findings: for all that is stuck if `target` is 0, otherwise for that one process. */
void wait_graph_solve(struct wait_graph *graph, pid_t target);
