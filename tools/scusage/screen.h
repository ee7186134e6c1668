#pragma once

/* System calls, counted and timed: scusage. */

#include "libcore/instruments/syscalls/report/calls.h"
#include "tools/common/feed.h"

struct calls_feed {
    struct feed feed;
    struct call_stats stats;
    struct calls_style style;
    uint64_t lost_before_reset;
    struct call_details *details; /* the view of one call, while there is one */
};

struct calls_feed *calls_feed_new(void);
/* Since the last reset. */
uint64_t calls_feed_lost(const struct calls_feed *calls);
