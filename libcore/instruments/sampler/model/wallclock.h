#pragma once

/*
 * Wall-clock accounting for one thread.
 *
 * Each tick of the sampling clock counts once for every thread, as running or as blocked, in the
 * proportion that the context switches give. To go by its state when we look would be biased: on a
 * shared CPU we get to look mostly when it has just blocked.
 *
 * A running tick is owed to the thread, and is paid by the next sample that its CPU clock gives.
 * Without privilege the samples that fall in the kernel are withheld. The context switches tell how
 * many those were, and their share is kept apart, not charged to whatever user code ran next.
 */

#include "libcore/base/macros.h"

enum activity { ACTIVITY_UNKNOWN, ACTIVITY_ON_CPU, ACTIVITY_PREEMPTED, ACTIVITY_BLOCKED };

/* Zero is a thread of which nothing is known yet. */
struct wallclock {
    enum activity activity;
    int64_t changed_ns, cpu_ns;
    uint64_t cpus;    /* a bit for each that it has run on, modulo 64 */
    uint64_t firings; /* of its CPU clock, seen or deduced */
    uint64_t owed;
    int64_t owed_since_ns;         /* the first of those ticks */
    int64_t ticked_ns, running_ns; /* the last tick, and its time awake since */
    double credit;                 /* the part of a tick that it has run without being charged */
};

struct payment {
    uint64_t seen, unseen;
};

/* Returns false, and changes nothing, if the news is older than what is known. */
bool wallclock_switch(struct wallclock *clock, enum activity activity, int64_t time_ns,
                      unsigned cpu);
/* How many of the ticks up to this time count as running; they are then owed. `looks_running`
 * decides if nothing else is known. */
uint64_t wallclock_tick(struct wallclock *clock, int64_t time_ns, uint64_t ticks,
                        bool looks_running);
/*
 * Pays what is owed. `period_ns` is that of the CPU clock, or 0 if none of its samples is withheld.
 */
struct payment wallclock_settle(struct wallclock *clock, int64_t time_ns, int64_t period_ns,
                                bool sampled);
