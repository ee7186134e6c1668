#include "libcore/model/call_tree.h"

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
    free(tree->threads);
    tree->threads = NULL;
    vec_free(&tree->nodes);
    vec_free(&tree->functions);
}

static uint32_t find_node(struct builder *builder, uint32_t parent, uint64_t identity,
                          const struct profile_thread *thread)
{
    struct call_tree *tree = &builder->tree;
    const uint64_t key = hash_mix(parent == NO_NODE ? 0 : tree->nodes.items[parent].key, identity);
    union map_value *slot = map_put(&builder->node_by_key, key);
    if (slot->number == 0) {
        vec_push(&tree->nodes, (struct call_node){.parent = parent, .key = key, .thread = thread});
        vec_push(&builder->heaviest, (struct heaviest){0});
        slot->number = tree->nodes.count;
    }
    return (uint32_t)slot->number - 1;
}

static struct function_total *find_function(struct builder *builder,
                                            const struct function *function)
{
    union map_value *slot = map_put(&builder->function_index, (uintptr_t)function);
    if (slot->number == 0) {
        vec_push(&builder->tree.functions, (struct function_total){.function = function});
        slot->number = builder->tree.functions.count;
    }
    return &builder->tree.functions.items[slot->number - 1];
}

static void weigh_line(struct builder *builder, uint32_t index, const struct place *place,
                       uint64_t weight, bool is_call)
{
    struct call_node *node = &builder->tree.nodes.items[index];
    struct heaviest *heaviest = &builder->heaviest.items[index];
    const uint64_t key =
        hash_mix(hash_mix(index, (uintptr_t)place->file), (uint64_t)place->line << 1 | is_call);
    uint64_t *record = is_call ? &heaviest->calling : &heaviest->own;
    weight = map_put(&builder->line_weights, key)->number += weight;
    if (weight <= *record)
        return;
    *record = weight;
    *(is_call ? &node->calling_place : &node->own_place) = place;
    node->place = heaviest->calling > heaviest->own ? node->calling_place : node->own_place;
}

static void add_entry(struct builder *builder, const struct profile *profile,
                      const struct profile_entry *entry, struct namer namer)
{
    const struct profile_thread *thread = &builder->tree.threads[entry->thread];
    uint32_t index = find_node(builder, NO_NODE, (uint64_t)thread->tid, thread);
    builder->tree.nodes.items[index].total += entry->weight;

    size_t depth;
    const struct frame *frames = profile_frames(profile, entry, &depth);
    while (depth-- > 0) {
        const struct place *place = namer.name(namer.context, frames[depth]);
        const uint64_t self = depth == 0 ? entry->weight : 0;
        index = find_node(builder, index, (uintptr_t)place->function, thread);
        weigh_line(builder, index, place, entry->weight, depth > 0);

        struct call_node *node = &builder->tree.nodes.items[index];
        node->total += entry->weight;
        node->self += self;
        node->guessed += frames[depth].guessed ? entry->weight : 0;

        struct function_total *total = find_function(builder, place->function);
        total->occurrences += entry->weight;
        total->self += self;
    }
}

struct call_tree call_tree_build(const struct profile *profile, struct namer namer)
{
    struct builder builder = {
        .tree.threads = alloc_copy(profile->threads.items,
                                   profile->threads.count * sizeof *profile->threads.items)};
    for (size_t i = 0; i < profile->threads.count; i++)
        if (builder.tree.threads[i].weight)
            find_node(&builder, NO_NODE, (uint64_t)builder.tree.threads[i].tid,
                      &builder.tree.threads[i]);
    vec_each (entry, &profile->entries)
        add_entry(&builder, profile, entry, namer);
    map_free(&builder.node_by_key);
    map_free(&builder.function_index);
    map_free(&builder.line_weights);
    vec_free(&builder.heaviest);
    return builder.tree;
}
