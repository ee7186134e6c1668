#include "libcore/process/address_space.h"

#include "libcore/base/range_overlay.h"
#include "libcore/base/text.h"

enum { LONGEST_STACK_STEP = 8 << 20 };

void address_space_free(struct address_space *space)
{
    vec_free(&space->code.ranges);
    vec_free(&space->mappings);
}

void address_space_assign(struct address_space *space, const struct address_space *origin)
{
    struct address_space copy = origin ? *origin : (struct address_space){0};
    copy.code.fileless = space->code.fileless;
    vec_detach(&copy.code.ranges);
    vec_detach(&copy.mappings);
    address_space_free(space);
    *space = copy;
}

const struct code_range *code_map_find(const struct code_map *map, uint64_t address)
{
    const size_t index = vec_ending_after(&map->ranges, address);
    return index < map->ranges.count && map->ranges.items[index].start <= address
               ? &map->ranges.items[index]
               : NULL;
}

const struct mapping *address_space_find(const struct address_space *space, uint64_t address)
{
    const size_t index = vec_ending_after(&space->mappings, address);
    if (index == space->mappings.count)
        return NULL;
    const struct mapping *mapping = &space->mappings.items[index];
    const uint64_t growth = mapping->kind == MAPPING_STACK ? LONGEST_STACK_STEP : 0;
    return mapping->start <= address + growth ? mapping : NULL;
}

enum mapping_kind mapping_kind_of(const struct region *region)
{
    if (!region->path || strcmp(region->path, "[heap]") == 0 || text_after(region->path, "[anon"))
        return region->shared ? MAPPING_FILE : MAPPING_ANONYMOUS;
    if (strcmp(region->path, "[stack]") == 0)
        return MAPPING_STACK;
    if (!region->shared &&
        (strcmp(region->path, "/dev/zero") == 0 || text_after(region->path, "/anon_hugepage")))
        return MAPPING_ANONYMOUS;
    return region_has_file(region) && !region->is_device ? MAPPING_FILE : MAPPING_KERNEL;
}

void address_space_remap(struct address_space *space, uint64_t old_start, uint64_t start,
                         uint64_t size)
{
    const struct mapping *old = address_space_find(space, old_start);
    if (!old || start + size <= start)
        return;
    struct mapping moved = *old;
    moved.start = start;
    moved.end = start + size;
    vec_overlay(&space->mappings, &moved);
}
