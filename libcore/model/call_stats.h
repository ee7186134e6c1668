#pragma once

/* Statistics by system call, from a source's censuses. */

#include "libcore/base/map.h"
#include "libcore/base/vec.h"
#include "libcore/data/event.h"

struct call_row {
    struct syscall_name name;
    uint64_t count, errors, cpu_ns, wait_ns, max_ns;
    uint64_t timed;        /* how many of them we saw begin */
    uint64_t recent_count; /* since the census before */
    uint64_t p50_ns, p99_ns;
    struct histogram latency;
};

struct thread_row {
    struct thread_call thread;
    struct syscall_name call;
};

/* Zero is an empty one. */
struct call_stats {
    int64_t time_ns;
    VEC(struct call_row) calls; /* a row keeps its index for good */
    VEC(struct thread_row) threads;
    uint64_t count, errors, recent_count, cpu_ns, wait_ns;
    struct map index_by_name;
};

void call_stats_free(struct call_stats *stats);
/* Makes `copy` hold the same figures, to look at but not to update. */
void call_stats_copy(struct call_stats *copy, const struct call_stats *stats);
/* The 32-bit and 64-bit calls of one name share a row. */
void call_stats_update(struct call_stats *stats, const struct event *census);
