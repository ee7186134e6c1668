#pragma once

/*
 * A copy plan says which parts of a thread's memory to copy at the moment of an event.
 *
 * CPython, Ruby, PHP and Perl keep their frames in the heap. By the time that we hear of an event
 * the thread has gone on, its code may have been freed, and the process may be gone. So the frames,
 * and the names and line tables that they point to, are copied while the thread stands still: by
 * BPF, or in a ptrace stop. Neither knows a runtime. Each only follows the plan, which is a short
 * list of steps that follow pointers, test what they find, and copy bytes.
 *
 * builder.h writes a plan, machine.h runs it, and collector.h takes the result. This file has what
 * those share with the BPF programs.
 */

#include <linux/types.h>

enum { COPY_PLAN_STEPS = 256, COPY_VARIABLES = 16 };

/* All of a plan's variables start as 0, but for the two that describe the thread. */
enum copy_variable {
    COPY_ZERO, /* is never set */
    COPY_TID,  /* the thread's id in its own PID namespace */
    COPY_IS_MAIN_THREAD,
    COPY_ROOT, /* the plan sets it to the runtime's record of the thread, once it has found that */
    COPY_FIRST_OWN,
};

/* Each step has a variable, and an operand of `base + index * scale + offset`. */
enum copy_step_kind {
    COPY_SET,   /* the variable becomes the operand */
    COPY_MASK,  /* it keeps only the operand's bits */
    COPY_SHIFT, /* it is shifted right by so many bits */
    COPY_LOAD,  /* it becomes the number of `size` bytes at the operand; 0 if they cannot be read */
    COPY_BYTES, /* copies `size` bytes from the operand, and as many more as the variable says */
    COPY_TEXT,  /* copies up to and including a NUL */

    /* These are tests. Unless one holds, the plan goes on at the step numbered `size`. */
    COPY_IS,
    COPY_IS_NOT,
    COPY_IS_BELOW,
    COPY_IS_NEW, /* the operand is not 0, and this test has not met it lately in this run */
};

struct copy_step {
    __s64 offset;
    __s16 scale;
    __u16 size;
    __u8 kind, variable, base, index;
};

struct copy_plan {
    __u64 owner; /* is passed on in the result, to tell a process's runtimes apart */
    __u64 count;
    struct copy_step steps[COPY_PLAN_STEPS];
};

/*
 * The result comes in pieces. One ends when it is full, or after COPY_PIECE_STEPS. The plan is
 * given up after the last, which bounds the time that a cycle or a deep recursion can take.
 */
enum { COPY_PIECES = 16, COPY_PIECE_STEPS = 1024, COPY_PIECE_FULL = 12 << 10 };
/* Of one copy. Of anything longer, only the start is copied. */
enum { COPY_MAX_SIZE = 14 << 10, COPY_MAX_TEXT = 1024 };

/* Its bytes follow, padded to a multiple of 8. */
struct copy_header {
    __u64 address, size;
};

struct copy_piece {
    __u64 tag, key; /* the sender's, to tell it from its other records and to name the event */
    __u64 owner, root;
    __u32 index, size;
    char bytes[COPY_PIECE_FULL + sizeof(struct copy_header) + COPY_MAX_SIZE];
};

/* How much of a piece is in use. */
#define COPY_PIECE_SIZE(used) (__builtin_offsetof(struct copy_piece, bytes) + (used))

/* In a perf sample's raw data, this comes before the piece. */
#define COPY_PERF_MARKER 0xffffffffU

/*
 * How the kernel finds a thread's plan. These two addresses stay the same in a fork, and change in
 * an exec. So a child has its parent's plan from its first instruction, and another program has
 * none, though nothing follows forks and execs. They are also the same in every PID namespace.
 */
struct copy_plan_key {
    __u64 code_end, stack_start;
};

struct copy_settings {
    __u32 is_on;             /* there is a plan */
    __u32 needs_perf_events; /* threads without any are not ours to copy */
    /* Offsets in the kernel's task_struct, mm_struct and pid. */
    __u32 mm, group_leader, thread_pid, vfork_done, real_parent, perf_event_ctxp;
    __u32 end_code, start_stack;
    __u32 level, numbers;
};

/*
 * A sampled thread waits for each copy, and that of a deep stack can take longer than the interval.
 * So copies get a budget for each sample, which with perf's own work makes 3 % of the usual
 * interval. While the debt is too high, samples go without, and the sampler reads their frames from
 * outside. It has to do that for nearly all samples of a very deep stack anyway, so the excess of a
 * slow copy counts several times over.
 */
enum { COPY_BUDGET_NS = 14000, COPY_MAX_DEBT_NS = 2000000 };
enum { COPY_SLOW_NS = 150000, COPY_EXCESS_FACTOR = 6 };

/* At each sample: whether it may have a copy. */
static inline int copy_budget_begin(__u64 *debt_ns)
{
    *debt_ns -= *debt_ns < COPY_BUDGET_NS ? *debt_ns : COPY_BUDGET_NS;
    return *debt_ns <= COPY_MAX_DEBT_NS;
}

/* No copy is as slow as the limit, but a virtual CPU may be held up in one. */
static inline void copy_budget_end(__u64 *debt_ns, __u64 spent_ns)
{
    spent_ns = spent_ns < COPY_MAX_DEBT_NS ? spent_ns : COPY_MAX_DEBT_NS;
    const __u64 excess_ns = spent_ns > COPY_SLOW_NS ? spent_ns - COPY_SLOW_NS : 0;
    *debt_ns += spent_ns + (COPY_EXCESS_FACTOR - 1) * excess_ns;
}
