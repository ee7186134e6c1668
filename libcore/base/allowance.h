#pragma once

/* Keeps work that we could do without, and whose cost we cannot foresee, to a share of the time. */

#include "libcore/base/clock.h"

/* Set the first two members and zero the rest. */
struct allowance {
    int percent;
    int64_t burst_ns; /* how much can be saved up */
    int64_t debt_ns, as_of_ns;
};

/* Whether to do the work now. If so, call allowance_end() after it. */
static inline bool allowance_begin(struct allowance *allowance)
{
    const int64_t now_ns = clock_now_ns();
    allowance->debt_ns -= (now_ns - allowance->as_of_ns) / 100 * allowance->percent;
    allowance->debt_ns = MAX(allowance->debt_ns, 0);
    allowance->as_of_ns = now_ns;
    return allowance->debt_ns <= allowance->burst_ns;
}

static inline void allowance_end(struct allowance *allowance)
{
    allowance->debt_ns += clock_now_ns() - allowance->as_of_ns;
}
