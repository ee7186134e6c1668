#pragma once

/* Sums up an excerpt of a trace: some threads, for a span. Only time within the span counts. */

#include "libcore/base/histogram.h"
#include "libcore/instruments/sched/model/trace_index.h"
#include "libcore/profile/stack_filter.h"

struct excerpt {
    const struct trace_index *trace;
    struct time_span span;
    bool *picked; /* by thread */
};

/* All of it, with the threads that the stack filter shows. */
struct excerpt excerpt_of(const struct trace_index *trace, const struct stack_filter *filter);
void excerpt_free(struct excerpt *excerpt);
/* The first picked thread that is alive in the span, or 0. */
uint32_t excerpt_first_thread(const struct excerpt *excerpt);

static inline bool excerpt_has(const struct excerpt *excerpt, const struct slice *slice)
{
    return slice_touches(slice, excerpt->span) &&
           (excerpt->picked[slice->thread] || slice->kind == SLICE_GAP);
}

/* Slices that are alike. The longest stands for them all, and says what they are. */
struct tally {
    const struct trace_index *trace;
    const struct slice *longest;
    uint64_t count, total_ns;
    uint64_t failures; /* or intervals that lack an end */
    uint64_t amount;   /* time blocked in calls, bytes, or the whole lengths of intervals */
    uint32_t parent;   /* the index of an earlier one, plus 1 */
    uint32_t thread;   /* that ran instead, for a delay; UINT32_MAX if that is unknown */
    uint64_t whole_ns; /* what a step's share is of */
};

typedef VEC(struct tally) tally_list;

struct thread_tally {
    const struct trace_index *trace;
    uint32_t thread;
    int64_t state_ns[THREAD_STATES], lifetime_ns;
    uint64_t voluntary_switches, involuntary_switches, calls, faults;
    const struct slice *worst_delay;
};

/* Scheduling delays from a length up to twice that. */
struct delay_bin {
    int64_t from_ns, to_ns;
    uint64_t woken, preempted, most;
    const struct slice *longest;
};

enum { DELAY_BINS = 32, MAX_WORST_DELAYS = 100 };

enum tally_kind {
    TALLY_DELAYS, /* only the worst, each by itself */
    TALLY_CALLS,
    TALLY_FAULTS,
    TALLY_INTERRUPTS,
    TALLY_DISKS,
    TALLY_LOCKS, /* each with a child for each waiter, stack and releaser */
    TALLY_SIGNPOSTS,
    TALLY_KINDS,
};

struct summary {
    VEC(struct thread_tally) threads;
    tally_list tallies[TALLY_KINDS];
    struct tally delays;
    struct histogram histogram;
    struct delay_bin bins[DELAY_BINS];
};

void summary_build(struct summary *summary, const struct excerpt *excerpt);
void summary_free(struct summary *summary);

struct tally trace_index_gaps_in(const struct trace_index *trace, struct time_span span);
/* What had the CPU while a thread was runnable: 0 is the idle task, and UINT32_MAX unknown. */
uint32_t delay_competitor(const struct trace_index *trace, const struct slice *delay);
