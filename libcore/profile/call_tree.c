#include "libcore/profile/call_tree.h"

#include "libcore/base/vec_index.h"

struct heaviest {
    uint64_t own, calling;
};

struct builder {
    struct call_tree tree;
    struct map node_by_key, function_index;
    struct map line_weights;       /* by node, line, and whether it is a call */
    VEC(struct heaviest) heaviest; /* by node */
};

void call_tree_free(struct call_tree *tree)
{
    thread_groups_free(&tree->groups);
    vec_free(&tree->nodes);
    vec_free(&tree->functions);
}

static uint32_t find_node(struct builder *builder, uint32_t parent, uint64_t identity,
                          const struct thread_group *group)
{
    struct call_tree *tree = &builder->tree;
    const uint64_t key = hash_mix(parent == NO_NODE ? 0 : tree->nodes.items[parent].key, identity);
    union map_value *slot = map_put(&builder->node_by_key, key);
    if (slot->number == 0) {
        vec_push(&tree->nodes, (struct call_node){.parent = parent, .key = key, .group = group});
        vec_push(&builder->heaviest, (struct heaviest){0});
        slot->number = tree->nodes.count;
    }
    return (uint32_t)slot->number - 1;
}

static uint64_t identity_of(const struct thread_group *group)
{
    return (uint64_t)group->first.number << 32 | (uint32_t)group->first.tid;
}

static struct function_total *find_function(struct builder *builder,
                                            const struct function *function)
{
    return vec_find_or_add(&builder->tree.functions, &builder->function_index, (uintptr_t)function,
                           (struct function_total){.function = function});
}

static void weigh_line(struct builder *builder, uint32_t index,
                       const struct source_location *location, uint64_t weight, bool is_call)
{
    struct call_node *node = &builder->tree.nodes.items[index];
    struct heaviest *heaviest = &builder->heaviest.items[index];
    const uint64_t key = hash_mix(hash_mix(index, (uintptr_t)location->file),
                                  (uint64_t)location->line << 1 | is_call);
    uint64_t *record = is_call ? &heaviest->calling : &heaviest->own;
    weight = map_put(&builder->line_weights, key)->number += weight;
    /* A stack may weigh nothing, as that of a malloc(0) does. */
    node->location = node->location ?: location;
    if (weight <= *record)
        return;
    *record = weight;
    *(is_call ? &node->calling_location : &node->own_location) = location;
    node->location =
        heaviest->calling > heaviest->own ? node->calling_location : node->own_location;
}

static void add_entry(struct builder *builder, const struct projector *projector,
                      const struct profile_entry *entry, bool inverts)
{
    const struct thread_groups *groups = &builder->tree.groups;
    const struct thread_group *group = &groups->items.items[groups->index_by_thread[entry->thread]];
    uint32_t index = find_node(builder, NO_NODE, identity_of(group), group);
    builder->tree.nodes.items[index].total += entry->weight;
    builder->tree.nodes.items[index].count += entry->count;

    for (size_t i = 0, last = projector->steps.count - 1; i <= last; i++) {
        const size_t depth = inverts ? last - i : i;
        const struct stack_step *step = &projector->steps.items[depth];
        index = find_node(builder, index, (uintptr_t)step->location->function, group);
        weigh_line(builder, index, step->location, entry->weight, i < last);

        struct call_node *node = &builder->tree.nodes.items[index];
        node->total += entry->weight;
        node->count += entry->count;
        node->self += i == last ? entry->weight : 0;
        node->guessed += step->guessed ? entry->weight : 0;

        struct function_total *total = find_function(builder, step->location->function);
        total->occurrences += entry->weight;
        total->self += depth == last ? entry->weight : 0;
    }
}

/*
 * A parent's pseudo-frame takes the place of its first pruned child, so the nodes only move down.
 */
static void prune(struct call_tree *tree, double percent)
{
    const struct source_location *pseudo_frame = location_of_pseudo(PSEUDO_PRUNED);
    struct call_node *nodes = tree->nodes.items;
    AUTO_FREE uint32_t *moved_to = alloc_zeroed(tree->nodes.count, sizeof *moved_to);
    AUTO_MAP struct map pseudo_frames = {0};
    uint32_t kept = 0;
    for (size_t i = 0; i < tree->nodes.count; i++) {
        struct call_node node = nodes[i];
        node.parent = node.location ? moved_to[node.parent] : NO_NODE;
        const bool stays = !node.location ||
                           (double)node.total * 100 >= percent * (double)node.group->first.weight;
        moved_to[i] = stays ? kept : NO_NODE;
        if (stays)
            nodes[kept++] = node;
        if (stays || node.parent == NO_NODE)
            continue;
        union map_value *slot = map_put(&pseudo_frames, node.parent);
        if (!slot->number) {
            nodes[kept++] = (struct call_node){node.parent, hash_mix(nodes[node.parent].key, 0),
                                               node.group, pseudo_frame, pseudo_frame};
            slot->number = kept;
        }
        nodes[slot->number - 1].total += node.total;
        nodes[slot->number - 1].count += node.count;
        nodes[slot->number - 1].self += node.total;
    }
    tree->nodes.count = kept;
}

struct call_tree call_tree_build(const struct profile *profile, struct namer namer,
                                 const struct tree_shape *shape)
{
    AUTO_PROJECTOR struct projector projector = {profile, namer, &shape->filter};
    struct builder builder = {
        .tree.groups = thread_groups_find(&projector, shape->merging, shape->max_groups)};
    vec_each (group, &builder.tree.groups.items)
        if (group->count)
            find_node(&builder, NO_NODE, identity_of(group), group);
    vec_each (entry, &profile->entries)
        if (projector_apply(&projector, entry))
            add_entry(&builder, &projector, entry, shape->inverts);
    if (shape->prune_percent > 0)
        prune(&builder.tree, shape->prune_percent);
    map_free(&builder.node_by_key);
    map_free(&builder.function_index);
    map_free(&builder.line_weights);
    vec_free(&builder.heaviest);
    return builder.tree;
}

void call_tree_trace(const struct call_tree *tree, const struct call_node *node, node_list *path)
{
    path->count = 0;
    for (vec_push(path, node); node->parent != NO_NODE; vec_push(path, node))
        node = &tree->nodes.items[node->parent];
}

bool call_path_is_in(const node_list *path, const struct projector *projector, bool inverts)
{
    const size_t depth = path->count - 1, count = projector->steps.count;
    for (size_t i = 0; i < depth; i++)
        if (i == count || projector->steps.items[inverts ? count - 1 - i : i].location->function !=
                              path->items[depth - 1 - i]->location->function)
            return false;
    return true;
}

void tree_shape_describe(struct buffer *out, const struct tree_shape *shape)
{
    const size_t start = out->size;
    stack_filter_describe(out, &shape->filter);
    if (shape->inverts)
        buffer_printf(out, "%sbottom-up", out->size > start ? ", " : "");
    if (shape->prune_percent > 0)
        buffer_printf(out, "%scalls under %g%% of their thread pruned",
                      out->size > start ? ", " : "", shape->prune_percent);
    if (shape->merging == MERGE_ALIKE)
        buffer_printf(out, "%sthreads merged by their commonest stack",
                      out->size > start ? ", " : "");
}
