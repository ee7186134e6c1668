#pragma once

/* A process's regions by type and then by file, with how much each has grown. */

#include "libcore/instruments/vm/model/changes.h"
#include "libcore/instruments/vm/model/totals.h"

struct region_node {
    struct region_total total;
    const struct region *region; /* NULL for a type or a file */
    int64_t growth_bytes;        /* of what is in use */
    uint64_t key;                /* the same in the next tree */
    uint32_t parent;             /* the index of an earlier node, or UINT32_MAX */
};

typedef VEC(struct region_node) region_tree;

/* Replaces the tree with one that borrows from `now`. */
void region_tree_build(region_tree *tree, const struct region_map *before,
                       const struct region_map *now);
