#pragma once

/* Keeps work that we could do without, and whose cost we cannot foresee, to a share of the time. */

#include "libcore/base/clock.h"

/* Set the first two members and zero the rest. */
struct time_budget {
    int percent;
    int64_t burst_ns; /* how much can be saved up */
    int64_t debt_ns, as_of_ns;
};

/* Whether to do the work now. If so, call time_budget_end() after it. */
static inline bool time_budget_begin(struct time_budget *budget)
{
    const int64_t now_ns = clock_now_ns();
    budget->debt_ns -= (now_ns - budget->as_of_ns) / 100 * budget->percent;
    budget->debt_ns = MAX(budget->debt_ns, 0);
    budget->as_of_ns = now_ns;
    return budget->debt_ns <= budget->burst_ns;
}

static inline void time_budget_end(struct time_budget *budget)
{
    budget->debt_ns += clock_now_ns() - budget->as_of_ns;
}
