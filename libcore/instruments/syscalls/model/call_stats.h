#pragma once

/* Statistics by system call, from a source's sets of totals. */

#include "libcore/base/intern.h"
#include "libcore/record/syscall_totals.h"

struct call_row {
    struct call_totals sum; /* since the last reset */
    uint64_t errors;
    uint64_t timed;        /* how many of them we saw begin */
    uint64_t recent_count; /* since the set of totals before */
    uint64_t p50_ns, p99_ns;
};

struct thread_row {
    struct thread_call thread;
    bool is_idle; /* it has spent the whole interval in one wait */
};

/* A zeroed one is empty. */
struct call_stats {
    int64_t time_ns, elapsed_ns;
    VEC(struct call_row) calls; /* a row keeps its index for good */
    VEC(struct thread_row) threads;
    uint64_t count, errors, cpu_ns, wait_ns;
    struct thread_usage usage;
    struct intern_pool texts;

    /* What the last set of totals said, and what the one at the last reset did. */
    struct syscall_totals_sums {
        int64_t elapsed_ns;
        VEC(struct call_totals) calls;
        struct map calls_by_thread;
        struct thread_usage usage;
    } latest, base;
    struct intern_pool names; /* in the order of the rows */
};

void call_stats_free(struct call_stats *stats);
/* Makes `copy` hold the same figures, to look at but not to update. It borrows the calls' names. */
void call_stats_copy(struct call_stats *copy, const struct call_stats *stats);
void call_stats_update(struct call_stats *stats, const struct syscall_totals *syscall_totals);
/*
 * Counts from the last set of totals on. A maximum may then be known only as well as a percentile.
 */
void call_stats_reset(struct call_stats *stats);
