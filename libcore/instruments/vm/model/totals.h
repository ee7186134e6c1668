#pragma once

/* Sums over the regions of a process. */

#include "libcore/linux/proc/region.h"

struct region_total {
    const char *label;
    uint64_t count;
    struct memory_use use;
    bool is_rough; /* only the virtual, resident and swapped sizes are known */
};

void region_total_add(struct region_total *total, const struct region *region);

/* Totals that cut across the types. */
enum region_group { GROUP_LIBRARIES, GROUP_WRITABLE, GROUP_DELETED, REGION_GROUP_COUNT };

struct region_summary {
    struct region_total by_type[REGION_TYPE_COUNT];
    struct region_total by_group[REGION_GROUP_COUNT];
    struct region_total total;
};

/* `program` is the path of the one image that is no library. */
struct region_summary regions_summarize(const struct region_map *map, const char *program);

/* Merges neighbours that would read alike, and says in the detail how many there were. */
void regions_coalesce(struct region_map *map);
