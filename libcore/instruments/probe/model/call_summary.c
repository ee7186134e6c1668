/* The totals of functions and edges, and the critical path. */

#include <assert.h>

#include "libcore/base/vec_index.h"
#include "libcore/instruments/probe/model/call_counts.h"

struct summing {
    struct call_summary *summary;
    const struct counted_function *functions;
    struct call_node *nodes;
    struct map function_index, edge_index;
    /* By a node's index plus 1: the same for its heaviest child, or 0. The first is for the roots.
     */
    uint32_t *heaviest;
};

static struct graph_totals *function_of(struct summing *summing, const struct call_node *node)
{
    const uint32_t function = node->counted.function;
    return vec_find_or_add(&summing->summary->functions, &summing->function_index, function,
                           (struct graph_totals){.function = &summing->functions[function]});
}

/* NULL for a thread's outermost calls. */
static struct graph_totals *edge_of(struct summing *summing, const struct call_node *node)
{
    const uint32_t callee = node->counted.function;
    const uint32_t caller = summing->nodes[node->parent].counted.function;
    if (caller == NO_FUNCTION)
        return NULL;
    return vec_find_or_add(&summing->summary->edges, &summing->edge_index,
                           (uint64_t)caller << 32 | callee,
                           (struct graph_totals){.function = &summing->functions[callee],
                                                 .caller = &summing->functions[caller]});
}

/* Only the outermost call of a recursion adds its total, which includes those of the others. */
static void add_to_totals(struct graph_totals *totals, const struct call_node *node,
                          bool is_entering)
{
    assert(is_entering || totals->open_calls > 0);
    if (is_entering) {
        totals->calls += node->cost.self.samples;
        totals->self_ns += node->cost.self.weight;
        totals->open_calls++;
    } else if (--totals->open_calls == 0) {
        totals->total_ns += node->cost.total.weight;
        totals->wait_ns += node->counted.total_wait_ns;
    }
}

/* Threads are compared by CPU time, since one that only waits lasts as long as any other. */
static uint64_t weight_of(const struct call_node *node)
{
    return node->cost.total.weight -
           (node->level == LEVEL_THREAD ? node->counted.total_wait_ns : 0);
}

static void add_to_parent(struct summing *summing, uint32_t index)
{
    struct call_node *nodes = summing->nodes, *node = &nodes[index];
    uint32_t *heaviest = &summing->heaviest[node->parent + 1];
    if (!*heaviest || weight_of(node) > weight_of(&nodes[*heaviest - 1]))
        *heaviest = index + 1;
    summing->summary->calls += node->cost.self.samples;
    if (node->parent == NO_NODE) {
        summing->summary->total_ns += node->cost.total.weight;
        return;
    }
    nodes[node->parent].cost.total.weight += node->cost.total.weight;
    nodes[node->parent].counted.total_wait_ns += node->counted.total_wait_ns;
}

static void visit(void *context, uint32_t index, bool is_entering)
{
    struct summing *summing = context;
    struct call_node *node = &summing->nodes[index];
    if (is_entering) {
        node->cost.total.weight = node->cost.self.weight;
        node->counted.total_wait_ns = node->counted.self_wait_ns;
    } else {
        add_to_parent(summing, index);
    }
    if (node->level == LEVEL_THREAD)
        return;
    add_to_totals(function_of(summing, node), node, is_entering);
    struct graph_totals *edge = edge_of(summing, node);
    if (edge)
        add_to_totals(edge, node, is_entering);
}

/* The path ends in a function whose own time is more than twice that of any callee. */
static void mark_critical_path(struct summing *summing)
{
    const uint32_t *heaviest = summing->heaviest;
    for (uint32_t at = heaviest[0]; at && heaviest[at]; at = heaviest[at]) {
        const struct call_node *callee = &summing->nodes[heaviest[at] - 1];
        if (callee->cost.total.weight < summing->nodes[at - 1].cost.self.weight / 2)
            return;
        struct graph_totals *edge = edge_of(summing, callee),
                            *function = function_of(summing, callee);
        if (!function->is_critical)
            vec_push(&summing->summary->critical_path, function->function);
        function->is_critical = true;
        if (edge)
            edge->is_critical = true;
    }
}

void call_summary_build(struct call_summary *summary, struct call_counts *counts)
{
    AUTO_FREE uint32_t *heaviest = alloc_zeroed(counts->tree.nodes.count + 1, sizeof *heaviest);
    struct summing summing = {.summary = summary,
                              .functions = counts->functions.items,
                              .nodes = counts->tree.nodes.items,
                              .heaviest = heaviest};
    *summary = (struct call_summary){0};
    call_tree_walk(&counts->tree, visit, &summing);
    mark_critical_path(&summing);
    map_free(&summing.function_index);
    map_free(&summing.edge_index);
}

void call_summary_free(struct call_summary *summary)
{
    vec_free(&summary->functions);
    vec_free(&summary->edges);
    vec_free(&summary->critical_path);
}
