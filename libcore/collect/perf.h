#pragma once

/*
 * Perf events on every thread of a process, present and future: registers and stack bytes while a
 * thread runs, and word of each context switch, so that one that sleeps costs nothing to watch.
 */

#include "libcore/base/error.h"
#include "libcore/collect/remote_memory.h"
#include "libcore/data/region.h"

enum perf_record_kind {
    PERF_SAMPLED,
    PERF_SWITCHED_IN,
    PERF_PREEMPTED,
    PERF_BLOCKED,
    PERF_STARTED,
    PERF_EXITED,
    PERF_RENAMED,
    PERF_EXECUTED,
    PERF_MAPPED,
    PERF_DROPPED,
};

/* What it points to is valid during the callback. */
struct perf_record {
    enum perf_record_kind kind;
    int64_t time_ns; /* by clock_now_ns() */
    unsigned cpu;
    pid_t tid;
    union {
        struct {
            struct registers registers; /* without an ABI if the thread has no user side */
            struct memory_copy stack;
            const uint64_t *kernel_stack; /* innermost first */
            size_t kernel_depth;
        };
        pid_t parent_tid;     /* started */
        const char *name;     /* renamed or executed */
        struct region region; /* mapped: executable ones only */
        uint64_t dropped;
    };
};

struct perf;

/* Takes a sample for each `period_ns` of a thread's CPU time. It waits while the target execs. */
struct perf *perf_attach(const struct process_label *process, int64_t period_ns,
                         bool with_kernel_stacks, struct error *error);
void perf_close(struct perf *perf);

/* False when privilege allows no sample of a thread while it is in the kernel. */
bool perf_samples_kernel(const struct perf *perf);

/* Delivers what has been recorded so far, in time order. */
void perf_drain(struct perf *perf, void (*take)(void *context, const struct perf_record *record),
                void *context);
