#include "libcore/instruments/sampler/model/wallclock.h"

/* Time up to the last tick has been counted, even if an earlier switch is reported later. */
static int64_t running_until(const struct wallclock *clock, int64_t time_ns)
{
    const bool is_awake =
        clock->activity == ACTIVITY_ON_CPU || clock->activity == ACTIVITY_PREEMPTED;
    const int64_t since_ns = MAX(clock->changed_ns, clock->ticked_ns);
    return clock->running_ns + (is_awake ? MAX(time_ns - since_ns, 0) : 0);
}

bool wallclock_switch(struct wallclock *clock, enum activity activity, int64_t time_ns,
                      unsigned cpu)
{
    if (time_ns < clock->changed_ns)
        return false;
    if (clock->activity == ACTIVITY_UNKNOWN)
        clock->ticked_ns = time_ns;
    if (clock->activity == ACTIVITY_ON_CPU)
        clock->cpu_ns += time_ns - clock->changed_ns;
    clock->running_ns = running_until(clock, time_ns);
    clock->changed_ns = time_ns;
    clock->activity = activity;
    clock->cpus |= UINT64_C(1) << cpu % 64;
    return true;
}

uint64_t wallclock_tick(struct wallclock *clock, int64_t time_ns, uint64_t ticks,
                        bool looks_running)
{
    const int64_t span_ns = time_ns - clock->ticked_ns;
    const double share = clock->activity == ACTIVITY_UNKNOWN || span_ns <= 0
                             ? looks_running
                             : MIN((double)running_until(clock, time_ns) / (double)span_ns, 1.0);
    const double due = clock->remainder + share * (double)ticks;
    const uint64_t running = MIN((uint64_t)MAX(due + 0.5, 0), ticks);
    clock->remainder = due - (double)running;
    clock->pending_since_ns = clock->pending_ticks ? clock->pending_since_ns : time_ns;
    clock->pending_ticks += running;
    clock->running_ns = 0;
    clock->ticked_ns = time_ns;
    return running;
}

struct tick_split wallclock_assign_pending(struct wallclock *clock, int64_t time_ns,
                                           int64_t period_ns, bool sampled)
{
    /* Only a sample's time is in step with the switches: a later one may be on its way. */
    int64_t cpu_ns = clock->cpu_ns;
    if (clock->activity == ACTIVITY_ON_CPU && time_ns > clock->changed_ns)
        cpu_ns += time_ns - clock->changed_ns;
    clock->expiries += sampled;

    /* Each CPU has a clock of its own, and each of the others may hold most of a period. */
    const uint64_t pending = clock->cpus ? (uint64_t)__builtin_popcountll(clock->cpus) - 1 : 0;
    const uint64_t due = period_ns ? (uint64_t)(cpu_ns / period_ns) : 0;
    const uint64_t withheld = due - MIN(due, clock->expiries + pending);
    clock->expiries += withheld;

    const uint64_t unseen = (clock->pending_ticks * withheld + (withheld + 1) / 2) / (withheld + 1);
    const struct tick_split split = {.seen = clock->pending_ticks - unseen, .unseen = unseen};
    clock->pending_ticks = 0;
    return split;
}
