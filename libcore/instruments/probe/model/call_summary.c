/* The totals of functions and edges, and the critical path. */

#include "libcore/base/vec_index.h"
#include "libcore/instruments/probe/model/contexts.h"

/* A context with all that it calls. */
struct branch {
    uint64_t total_ns, wait_ns;
    uint32_t first_child, next, heaviest_child;
};

struct summing {
    struct call_summary *summary;
    const struct contexts *contexts;
    struct branch *branches; /* by context; the first has the threads' as its children */
    struct map function_index, edge_index;
};

static const struct context *context_of(const struct summing *summing, uint32_t number)
{
    return &summing->contexts->items.items[number - 1];
}

static struct graph_totals *function_of(struct summing *summing, uint32_t number)
{
    const uint32_t function = context_of(summing, number)->function;
    return vec_find_or_add(&summing->summary->functions, &summing->function_index, function,
                           (struct graph_totals){&summing->contexts->functions.items[function]});
}

/* NULL for a thread's outermost calls. */
static struct graph_totals *edge_of(struct summing *summing, uint32_t number)
{
    const struct counted_function *functions = summing->contexts->functions.items;
    const uint32_t callee = context_of(summing, number)->function;
    const uint32_t caller = context_of(summing, context_of(summing, number)->parent)->function;
    if (caller == NO_FUNCTION)
        return NULL;
    return vec_find_or_add(&summing->summary->edges, &summing->edge_index,
                           (uint64_t)caller << 32 | callee,
                           (struct graph_totals){&functions[callee], &functions[caller]});
}

static void visit(struct summing *summing, uint32_t number, bool is_entering)
{
    const struct context *context = context_of(summing, number);
    for (int is_edge = false; context->parent && is_edge <= true; is_edge++) {
        struct graph_totals *totals = (is_edge ? edge_of : function_of)(summing, number);
        if (!totals || (!is_entering && totals->under_way--))
            continue;
        totals->calls += context->calls;
        totals->self_ns += context->self_ns;
        if (totals->under_way++)
            continue;
        totals->total_ns += summing->branches[number].total_ns;
        totals->wait_ns += summing->branches[number].wait_ns;
    }
}

/* Without recursion of its own, since the target's may be millions deep. */
static void walk(struct summing *summing)
{
    const struct branch *branches = summing->branches;
    for (uint32_t number = branches->first_child; number;) {
        visit(summing, number, true);
        if (branches[number].first_child) {
            number = branches[number].first_child;
            continue;
        }
        for (; number && (visit(summing, number, false), !branches[number].next);
             number = context_of(summing, number)->parent)
            continue;
        number = branches[number].next;
    }
}

/* A thread that only waits is as long as any other. */
static uint64_t weight_of(const struct branch *branch, bool is_thread)
{
    return branch->total_ns - (is_thread ? branch->wait_ns : 0);
}

static void weigh(struct summing *summing)
{
    struct branch *branches = summing->branches;
    for (uint32_t number = (uint32_t)summing->contexts->items.count; number; number--) {
        const struct context *context = context_of(summing, number);
        struct branch *own = &branches[number], *parent = &branches[context->parent];
        own->total_ns += context->self_ns;
        own->wait_ns += context->wait_ns;
        own->next = parent->first_child;
        parent->first_child = number;
        parent->total_ns += own->total_ns;
        parent->wait_ns += own->wait_ns;
        if (!parent->heaviest_child ||
            weight_of(own, !context->parent) >=
                weight_of(&branches[parent->heaviest_child], !context->parent))
            parent->heaviest_child = number;
        summing->summary->calls += context->calls;
    }
}

/* It ends in a function whose own time is more than twice that of any callee. */
static void mark_critical_path(struct summing *summing)
{
    const struct branch *branches = summing->branches;
    for (uint32_t number = branches->heaviest_child, next; number; number = next) {
        next = branches[number].heaviest_child;
        if (!next || branches[next].total_ns < context_of(summing, number)->self_ns / 2)
            return;
        struct graph_totals *edge = edge_of(summing, next), *function = function_of(summing, next);
        if (!function->is_critical)
            vec_push(&summing->summary->critical_path, function->function);
        function->is_critical = true;
        if (edge)
            edge->is_critical = true;
    }
}

void call_summary_build(struct call_summary *summary, const struct contexts *contexts)
{
    AUTO_FREE struct branch *branches = alloc_zeroed(contexts->items.count + 1, sizeof *branches);
    struct summing summing = {summary, contexts, branches};
    *summary = (struct call_summary){0};
    weigh(&summing);
    walk(&summing);
    mark_critical_path(&summing);
    summary->total_ns = branches->total_ns;
    map_free(&summing.function_index);
    map_free(&summing.edge_index);
}

void call_summary_free(struct call_summary *summary)
{
    vec_free(&summary->functions);
    vec_free(&summary->edges);
    vec_free(&summary->critical_path);
}
