#pragma once

/* What a process under mallocdebug allocates, as it goes. */

#include "libcore/model/heap/sites.h"
#include "tools/screens/feed.h"

struct allocations_feed {
    struct feed feed;
    struct allocations allocations;
};

struct allocations_feed *allocations_feed_new(void);
