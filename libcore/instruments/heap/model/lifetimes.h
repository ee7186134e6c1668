#pragma once

/* Lists the blocks that an address has belonged to, each with its allocation and its release. */

#include "libcore/instruments/heap/model/parsed_log.h"

/* An event that is no longer kept has no `tid`, though the stack of an allocation may be known. */
struct lifetime {
    struct alloc_log_event allocation, release;
    bool is_live;
    size_t number; /* in the order of its shard */
};

typedef VEC(struct lifetime) lifetime_list;

/* The blocks that came within `margin` bytes of an address, oldest first. */
lifetime_list lifetimes_find(struct parsed_log *log, uint64_t address, uint64_t margin);
/* The latest of those that came nearest to it, or NULL. */
const struct lifetime *lifetimes_nearest(const lifetime_list *lifetimes, uint64_t address);
