#pragma once

/*
 * Wall-clock accounting for one thread.
 *
 * Each tick of the sampling clock counts once for every thread, as running or as blocked, in the
 * proportion that the context switches give. To go by its state when we look would be biased: on a
 * shared CPU we get to look mostly when it has just blocked.
 *
 * A running tick is pending until the thread's CPU clock gives its next sample, and gets that
 * stack. Without privilege the samples that fall in the kernel are withheld. The context switches
 * tell how many those were, and their share is kept apart, not charged to whatever user code ran
 * next.
 */

#include "libcore/base/macros.h"

enum activity { ACTIVITY_UNKNOWN, ACTIVITY_ON_CPU, ACTIVITY_PREEMPTED, ACTIVITY_BLOCKED };

/* Zero is a thread of which nothing is known yet. */
struct wallclock {
    enum activity activity;
    int64_t changed_ns, cpu_ns;
    uint64_t cpus;     /* a bit for each that it has run on, modulo 64 */
    uint64_t expiries; /* of its CPU clock, seen or deduced */
    uint64_t pending_ticks;
    int64_t pending_since_ns;      /* the first of those ticks */
    int64_t ticked_ns, running_ns; /* the last tick, and its time awake since */
    double remainder;              /* the part of a tick that it has run without being charged */
};

struct tick_split {
    uint64_t seen, unseen;
};

/* Returns false, and changes nothing, if the switch is older than what is known. */
bool wallclock_switch(struct wallclock *clock, enum activity activity, int64_t time_ns,
                      unsigned cpu);
/* How many of the ticks up to this time count as running; they are then pending. `looks_running`
 * decides if nothing else is known. */
uint64_t wallclock_tick(struct wallclock *clock, int64_t time_ns, uint64_t ticks,
                        bool looks_running);
/*
 * Splits the pending ticks into those that get the latest stack and those that get none.
 * `period_ns` is that of the CPU clock, or 0 if none of its samples is withheld.
 */
struct tick_split wallclock_assign_pending(struct wallclock *clock, int64_t time_ns,
                                           int64_t period_ns, bool sampled);
