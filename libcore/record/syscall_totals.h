#pragma once

/* Totals of system calls since tracing began, and what each thread is doing now. */

#include "libcore/base/histogram.h"
#include "libcore/record/kernel_shared.h"

/* The calls of one kind that have returned. */
struct call_totals {
    const char *name;
    bool idles; /* it is how a thread waits when it has nothing to do */
    uint64_t count, cpu_ns, wait_ns, max_ns;
    uint64_t failures[ERRNO_SLOTS];
    struct histogram latency;
};

struct thread_call {
    int64_t pid, tid; /* or -1 */
    const char *name;
    uint64_t calls;
    const char *call, *path; /* NULL outside a call, and without a known path */
    const char *endpoints;   /* of a socket or pipe; NULL if unknown */
    bool idles;
    int64_t elapsed_ns; /* in this call; -1 if it began before we came */
    int64_t waited_ns;  /* how long at least; -1 outside a call */
};

/* Of all the threads together, those that have exited too. Each is -1 if it is unknown. */
struct thread_usage {
    int64_t switches; /* all context switches, of which some are preemptions */
    int64_t preemptions;
    int64_t faults, major_faults;
    int64_t cpu_ns, system_ns;
    int64_t alive_ns;
};

enum { MAX_CALL_KINDS = 4096 };

struct syscall_totals {
    int64_t time_ns, elapsed_ns;      /* since 1970, and since tracing began */
    const struct call_totals *totals; /* several of one name add up */
    const struct thread_call *threads;
    size_t total_count, thread_count;
    struct thread_usage usage;
};
