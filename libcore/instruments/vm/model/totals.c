#include "libcore/instruments/vm/model/totals.h"

void region_total_add(struct region_total *total, const struct region *region)
{
    total->count++;
    memory_use_add(&total->use, &region->use);
    /* That page is the kernel's, at one address in every process, and not counted in VmSize. */
    if (region->type == REGION_KERNEL && strcmp(region->path ?: "", "[vsyscall]") == 0)
        total->use.virtual_bytes -= region->use.virtual_bytes;
}

struct region_summary regions_summarize(const struct region_map *map, const char *program)
{
    struct region_summary summary = {
        .by_group = {{"libraries"}, {"writable"}, {"deleted"}},
        .total = {"TOTAL"},
    };
    for (enum region_type type = 0; type < REGION_TYPE_COUNT; type++)
        summary.by_type[type].label = region_type_name(type);
    vec_each (region, &map->regions) {
        const bool is_in[REGION_GROUP_COUNT] = {
            [GROUP_LIBRARIES] = region->image && strcmp(region->image, program) != 0,
            [GROUP_WRITABLE] = region->protection & PROTECT_WRITE,
            [GROUP_DELETED] = region->deleted,
        };
        for (enum region_group group = 0; group < REGION_GROUP_COUNT; group++)
            if (is_in[group])
                region_total_add(&summary.by_group[group], region);
        region_total_add(&summary.by_type[region->type], region);
        region_total_add(&summary.total, region);
    }
    return summary;
}

/* Equal texts of one map are the same pointer. */
static bool continues(const struct region *run, const struct region *next)
{
    return run->end == next->start && run->protection == next->protection &&
           run->max_protection == next->max_protection && run->type == next->type &&
           run->shared == next->shared && run->detail == next->detail &&
           run->inode == next->inode && !run->part_count && !next->part_count &&
           (!run->inode || next->file_offset - run->file_offset == run->end - run->start);
}

void regions_coalesce(struct region_map *map)
{
    struct region *regions = map->regions.items;
    size_t kept = 0;
    for (size_t first = 0, end; first < map->regions.count; first = end) {
        struct region *run = &regions[kept];
        if (kept++ != first)
            *run = regions[first];
        for (end = first + 1; end < map->regions.count && continues(run, &regions[end]); end++) {
            run->end = regions[end].end;
            memory_use_add(&run->use, &regions[end].use);
        }
        if (end - first > 1)
            run->detail = region_map_text(map, "%s%s(%zu mappings)", run->detail ?: "",
                                          run->detail ? " " : "", end - first);
    }
    map->regions.count = kept;
}
