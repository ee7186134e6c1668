#pragma once

/* System calls, counted and timed: scusage. */

#include "libcore/model/call_stats.h"
#include "tools/screens/feed.h"

struct calls_feed {
    struct feed feed;
    struct call_stats stats;
    struct sort_key order;
};

struct calls_feed *calls_feed_new(void);
