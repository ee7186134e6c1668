#pragma once

/* Compares a process's regions at two times: which appeared, went, grew or shrank. */

#include "libcore/linux/proc/region.h"

enum change_kind { CHANGE_APPEARED, CHANGE_WENT, CHANGE_GREW, CHANGE_SHRANK };

/* Of a region, or of several that were split from one or merged into one. */
struct region_change {
    enum change_kind kind;
    const struct region *region; /* the largest, as it is now or, if it went, as it was */
    uint64_t start, end, resident_bytes;
    struct memory_use difference; /* each amount is signed */
    /* The largest difference in size, in what is in use and in what is dirty. */
    uint64_t magnitude;
};

typedef VEC(struct region_change) change_list;

/* The largest first, and mere address space last. They borrow from both maps. */
change_list regions_compare(const struct region_map *before, const struct region_map *after);
