#pragma once

/* What a process under mallocdebug allocates, as it goes. */

#include "libcore/instruments/heap/model/sites.h"
#include "tools/common/feed.h"

struct allocations_feed {
    struct feed feed;
    struct allocations allocations;
};

struct allocations_feed *allocations_feed_new(void);
