#pragma once

/* Where every thread spends its time: sample. */

#include "libcore/model/profile.h"
#include "libcore/symbol/symbolizer.h"
#include "tools/screens/feed.h"

struct stacks_feed {
    struct feed feed;
    struct profile profile;
    struct symbolizer *symbolizer;
};

struct stacks_feed *stacks_feed_new(void);
