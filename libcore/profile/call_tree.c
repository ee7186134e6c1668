/* The tree itself: adding, pruning and walking. */

#include "libcore/profile/call_tree.h"

#include <assert.h>

enum { MIN_SLOTS = 64 };

static_assert(offsetof(struct call_node, cost) == 0, "the cost columns read a row as a cost");

void call_tree_free(struct call_tree *tree)
{
    thread_groups_free(&tree->groups);
    vec_free(&tree->nodes);
    free(tree->scale);
    free(tree->slots);
    *tree = (struct call_tree){0};
}

/*
 * The slot of the node with this key and parent, or the free one where it belongs. For one parent
 * and level, hash_mix() gives each identity a different key, so two functions are never confused.
 */
static uint32_t *find_slot(const struct call_tree *tree, uint64_t key, uint32_t parent)
{
    for (size_t at = key;; at++) {
        uint32_t *slot = &tree->slots[at & (tree->slot_count - 1)];
        const struct call_node *node = *slot ? &tree->nodes.items[*slot - 1] : NULL;
        if (!node || (node->key == key && node->parent == parent))
            return slot;
    }
}

/* A `struct map` would repeat each key, and take six times the memory. */
static void rehash(struct call_tree *tree)
{
    for (tree->slot_count = MIN_SLOTS; tree->slot_count <= 2 * tree->nodes.count;)
        tree->slot_count *= 2;
    free(tree->slots);
    tree->slots = alloc_zeroed(tree->slot_count, sizeof *tree->slots);
    vec_each (node, &tree->nodes)
        *find_slot(tree, node->key, node->parent) = (uint32_t)(node - tree->nodes.items) + 1;
}

static struct call_node new_child(const struct call_tree *tree, uint32_t parent, enum level level,
                                  uint64_t key)
{
    struct call_node node = parent == NO_NODE ? (struct call_node){.cost.scale = tree->scale}
                                              : tree->nodes.items[parent];
    node.cost = (struct cost){.scale = node.cost.scale};
    node.key = key;
    node.parent = parent;
    node.level = level;
    node.is_guessed = false;
    return node;
}

uint32_t call_tree_child(struct call_tree *tree, uint32_t parent, enum level level,
                         uint64_t identity)
{
    assert(parent == NO_NODE || parent < tree->nodes.count);
    const uint64_t parent_key = parent == NO_NODE ? 0 : tree->nodes.items[parent].key;
    const uint64_t key = hash_mix(parent_key + level, identity);
    if (tree->slot_count <= 2 * tree->nodes.count)
        rehash(tree);
    uint32_t *slot = find_slot(tree, key, parent);
    if (!*slot && (!tree->max_nodes || tree->nodes.count < tree->max_nodes)) {
        vec_push(&tree->nodes, new_child(tree, parent, level, key));
        *slot = (uint32_t)tree->nodes.count;
    }
    return *slot ? *slot - 1 : NO_NODE;
}

/* It works in place: a pseudo-frame takes the room of the first child that it stands for. */
void call_tree_prune(struct call_tree *tree, double percent, enum pruning pruning)
{
    if (percent <= 0)
        return;
    struct call_node *nodes = tree->nodes.items;
    AUTO_FREE uint32_t *moved_to = alloc_zeroed(tree->nodes.count, sizeof *moved_to);
    AUTO_MAP struct map sums = {0}; /* by parent: the index of its pseudo-frame */
    uint32_t kept = 0;
    for (size_t i = 0; i < tree->nodes.count; i++) {
        struct call_node node = nodes[i];
        const bool is_root = node.parent == NO_NODE;
        node.parent = is_root ? NO_NODE : moved_to[node.parent];
        const bool is_heavy = cost_percent(&node.cost, node.cost.total) >= percent;
        const bool stays = is_root
                               ? is_heavy || node.level == LEVEL_HEADING || pruning == PRUNE_AND_SUM
                               : is_heavy && node.parent != NO_NODE;
        moved_to[i] = stays ? kept : NO_NODE;
        if (stays)
            nodes[kept++] = node;
        if (stays || node.parent == NO_NODE || pruning == PRUNE_AND_DROP)
            continue;
        uint64_t *index = &map_put(&sums, node.parent)->number;
        if (!*index) {
            *index = kept++;
            nodes[*index] =
                new_child(tree, node.parent, LEVEL_FUNCTION, hash_mix(nodes[node.parent].key, 0));
            nodes[*index].location = location_of_pseudo(PSEUDO_PRUNED);
        }
        struct cost *sum = &nodes[*index].cost;
        sum->total.weight += node.cost.total.weight;
        sum->total.samples += node.cost.total.samples;
        sum->self = sum->total;
    }
    tree->nodes.count = kept;
    tree->slot_count = 0; /* so that the next addition rehashes */
}

void call_tree_walk(const struct call_tree *tree,
                    void (*visit)(void *context, uint32_t index, bool is_entering), void *context)
{
    /* By a node's index plus 1, as are the links. NO_NODE wraps to 0, the parent of the roots. */
    AUTO_FREE struct {
        uint32_t next_child, next_sibling;
    } *links = alloc_zeroed(tree->nodes.count + 1, sizeof *links);
    for (uint32_t at = (uint32_t)tree->nodes.count; at; at--) {
        const uint32_t parent = tree->nodes.items[at - 1].parent + 1;
        assert(parent < at);
        links[at].next_sibling = links[parent].next_child;
        links[parent].next_child = at;
    }
    for (uint32_t at = 0; at || links[0].next_child;) {
        const uint32_t child = links[at].next_child;
        visit(context, (child ?: at) - 1, child != 0);
        if (child)
            links[at].next_child = links[child].next_sibling;
        at = child ?: tree->nodes.items[at - 1].parent + 1;
    }
}

void call_tree_trace(const struct call_tree *tree, const struct call_node *node, node_list *path)
{
    path->count = 0;
    for (vec_push(path, node); node->parent != NO_NODE; vec_push(path, node))
        node = &tree->nodes.items[node->parent];
}
