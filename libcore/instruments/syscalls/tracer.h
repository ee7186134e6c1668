#pragma once

/*
 * The interface of a tracer, which is one way of seeing system calls: BPF, tracefs or ptrace. A
 * tracer may block, and so lives in a process of its own, which agent.c runs.
 */

#include "libcore/base/error.h"
#include "libcore/instruments/syscalls/model/call_tally.h"
#include "libcore/linux/copy_plan/wire.h"
#include "libcore/linux/proc/region.h"
#include "libcore/linux/raw_call.h"
#include "libcore/process/scope.h"
#include "libcore/record/event.h"

struct trace_plan {
    bool totals; /* every call is to be counted; otherwise the wanted ones are reported */
    bool stacks;
    bool wanted[CALL_TABLES][SYSCALL_NUMBERS];
    struct scope scope;
    pid_list ours; /* these, and what they start from now on, are never traced */
};

static inline bool trace_plan_wants(const struct trace_plan *plan, struct syscall_id id)
{
    return plan->wanted[id.table][MIN(id.number, SYSCALL_NUMBERS - 1U)];
}

/* Only if the plan has stacks. */
struct code_change {
    enum { CODE_MAPPED, CODE_FORKED, CODE_REPLACED, CODE_UNKNOWN, CODE_GONE } kind;
    pid_t pid, parent;
    struct region region;
};

struct trace_sink {
    void (*call)(void *context, struct raw_call *call);
    void (*lost)(void *context, uint64_t calls);
    void (*code)(void *context, const struct code_change *change);
    /* Whether the process's stacks need more of its memory, so that a thread had better wait. */
    bool (*has_runtime)(void *context, pid_t pid);
    void *context;
    struct event_sink notices;
};

/* Sums over threads, from which struct thread_usage is made. */
struct usage_sums {
    uint64_t switches, preemptions, faults, major_faults;
    uint64_t cpu_ns, alive_ns;
    uint64_t ticks, system_ticks; /* in any unit: how the kernel would share out the CPU time */
    bool lacks_faults, lacks_major_faults;
};

typedef VEC(struct raw_thread) raw_thread_list;

#define RING_NOTICE "io_uring's operations are missing: only BPF can see them"

struct tracer {
    const struct tracer_kind *kind;
    const struct trace_plan *plan;
    struct trace_sink sink;
    int wake_fd; /* is readable when its work should not wait for the next turn; 0 if it has none */
};

struct tracer_kind {
    bool applies_scope; /* it takes in and leaves out by itself what the plan's scope says */
    bool counts_losses; /* exactly, even if it is not given time to work */
    bool sees_rings;    /* it shows io_uring's operations */

    /* A quick test of whether it can work, made before the agent is started. */
    bool (*check)(const struct trace_plan *plan, struct error *error);
    /* The plan has to outlive it. The process must exit if this fails. */
    struct tracer *(*open)(const struct trace_plan *plan, struct trace_sink sink,
                           struct error *error);
    /*
     * Takes in a process, with the threads and children that it starts from now on. A `launched`
     * one counts from its exec. It may not take effect until `commit`, which is optional.
     */
    bool (*follow)(struct tracer *tracer, pid_t pid, bool launched, struct error *error);
    bool (*commit)(struct tracer *tracer, struct error *error);
    /* Optional: from now on, the calls of the process and its forks come with `heap_copies`. */
    void (*add_copy_plan)(struct tracer *tracer, pid_t pid, const struct copy_plan *plan);

    /* Sends what has happened, and may wait for more until then. True if more is ready now. */
    bool (*work)(struct tracer *tracer, int64_t until_ns);
    /* Adds to the list and to the sums, which may be NULL. */
    void (*list_threads)(struct tracer *tracer, raw_thread_list *threads, struct usage_sums *sums);
    /* Optional: the call that a thread is in, if it was seen to begin. Valid until more work. */
    bool (*describe)(struct tracer *tracer, pid_t tid, struct raw_call *call);
    /* Optional: for one that keeps the totals itself, in place of sending calls. */
    void (*read_totals)(struct tracer *tracer, struct call_tally *tally);

    /* Stops recording. More work then sends what is left. */
    void (*stop)(struct tracer *tracer);
    /* Optional: undoes what an exit would not. The process must exit next, and this may end it. */
    void (*close)(struct tracer *tracer);
};

extern const struct tracer_kind bpf_tracer, tracefs_tracer, ptrace_tracer;
