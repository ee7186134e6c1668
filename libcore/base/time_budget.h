#pragma once

/* Limits optional work, whose cost is not known beforehand, to a share of the time. */

#include "libcore/base/clock.h"

/* Set the first three members and zero the rest. */
struct time_budget {
    int percent;
    int64_t burst_ns; /* how much can be saved up */
    bool is_cpu_time; /* for work that never sleeps, so that being preempted is not charged to it */
    int64_t debt_ns, as_of_ns, cpu_at_begin_ns;
};

/* Whether to do the work now. If so, call time_budget_end() after it. */
static inline bool time_budget_begin(struct time_budget *budget)
{
    const int64_t now_ns = clock_now_ns();
    budget->debt_ns -= (now_ns - budget->as_of_ns) / 100 * budget->percent;
    budget->debt_ns = MAX(budget->debt_ns, 0);
    budget->as_of_ns = now_ns;
    if (budget->is_cpu_time)
        budget->cpu_at_begin_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    return budget->debt_ns <= budget->burst_ns;
}

static inline void time_budget_end(struct time_budget *budget)
{
    budget->debt_ns += budget->is_cpu_time
                           ? clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - budget->cpu_at_begin_ns
                           : clock_now_ns() - budget->as_of_ns;
}
