#include "libcore/instruments/vm/model/tree.h"

#include "libcore/base/vec_index.h"

enum { MAX_LEVELS = 3 };

/* The nodes that a region counts in, from the root down. */
struct branch {
    struct region_node nodes[MAX_LEVELS];
    size_t count;
};

static struct branch branch_of(const struct region *region)
{
    const char *file = region->image ?: region_has_file(region) ? region->path : NULL;
    const char *type = region_type_name(region->type);
    struct branch branch = {.nodes = {{.total.label = type, .key = region->type}}, .count = 1};
    if (file)
        branch.nodes[branch.count++] = (struct region_node){
            .total.label = file, .key = hash_mix(hash_bytes(file, strlen(file)), region->type)};
    branch.nodes[branch.count++] = (struct region_node){
        .total.label = region->detail ?: type, .region = region, .key = hash_mix(0, region->start)};
    return branch;
}

static void add_region(region_tree *tree, struct map *index, const struct region *region)
{
    struct branch branch = branch_of(region);
    uint32_t parent = UINT32_MAX;
    for (struct region_node *fresh = branch.nodes; fresh < branch.nodes + branch.count; fresh++) {
        fresh->parent = parent;
        struct region_node *node = vec_find_or_add(tree, index, fresh->key, *fresh);
        region_total_add(&node->total, region);
        parent = (uint32_t)(node - tree->items);
    }
}

void region_tree_build(region_tree *tree, const struct region_map *before,
                       const struct region_map *now)
{
    AUTO_MAP struct map index = {0};
    AUTO_VEC change_list changes = regions_compare(before, now);
    tree->count = 0;
    vec_each (region, &now->regions)
        add_region(tree, &index, region);
    vec_each (change, &changes) {
        const struct branch branch = branch_of(change->region);
        for (size_t level = 0; level < branch.count - (change->kind == CHANGE_WENT); level++) {
            const union map_value *place = map_find(&index, branch.nodes[level].key);
            if (place)
                tree->items[place->number - 1].growth_bytes +=
                    (int64_t)memory_in_use(&change->difference);
        }
    }
}
