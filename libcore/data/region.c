#include "libcore/data/region.h"

void region_map_free(struct region_map *map)
{
    vec_free(&map->regions);
    intern_free(&map->texts);
}

static int compare_address(const void *key, const void *item)
{
    const uint64_t address = *(const uint64_t *)key;
    const struct region *region = item;
    return address < region->start ? -1 : address >= region->end;
}

struct region *region_map_find(const struct region_map *map, uint64_t address)
{
    if (map->regions.count == 0)
        return NULL;
    return bsearch(&address, map->regions.items, map->regions.count, sizeof(struct region),
                   compare_address);
}
