#pragma once

/* One region: a picture of its pages, over a hex dump. */

#include "libcore/base/clock.h"
#include "libcore/linux/proc/region.h"
#include "tui/tui.h"

/* Reading takes the target's mmap lock, which a view may hold for this share of the time. */
enum { LOCK_PERCENT = 2 };

static inline int64_t lock_rest_ns(int64_t cost_ns)
{
    return MAX(cost_ns * (100 / LOCK_PERCENT), SECOND_NS);
}

/* It copies what it needs of the region. The dump begins at the address. */
struct view *pages_open(struct loop *loop, const struct process_label *process,
                        const struct region *region, uint64_t address);
