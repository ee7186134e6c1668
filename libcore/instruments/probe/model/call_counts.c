#include "libcore/instruments/probe/model/call_counts.h"

#include <assert.h>

enum { SENT_DEPTH = 256 };

void call_counts_free(struct call_counts *counts)
{
    call_tree_free(&counts->tree);
    vec_free(&counts->functions);
    vec_free(&counts->threads);
    intern_free(&counts->texts);
}

uint32_t call_counts_add_function(struct call_counts *counts, struct counted_function function)
{
    function.name = intern_text(&counts->texts, function.name);
    function.module = intern_text(&counts->texts, function.module);
    function.build_id = intern_text(&counts->texts, function.build_id);
    vec_push(&counts->functions, function);
    return (uint32_t)counts->functions.count - 1;
}

uint32_t call_counts_thread(struct call_counts *counts, uint64_t key, pid_t pid, pid_t tid,
                            const char *name)
{
    struct call_tree *tree = &counts->tree;
    const size_t count = tree->nodes.count;
    tree->max_nodes = MAX_COUNTED_NODES;
    const uint32_t root = call_tree_child(tree, NO_NODE, LEVEL_THREAD, key);
    if (root == NO_NODE)
        return NO_NODE;
    if (root == count) {
        tree->nodes.items[root].counted.function = NO_FUNCTION;
        tree->nodes.items[root].counted.thread = (uint32_t)counts->threads.count;
        vec_push(&counts->threads, (struct counted_thread){.pid = pid, .tid = tid});
    }
    const uint32_t thread = tree->nodes.items[root].counted.thread;
    memcpy(counts->threads.items[thread].name, name, sizeof counts->threads.items->name - 1);
    return root;
}

uint32_t call_counts_call(struct call_counts *counts, uint32_t parent, uint32_t function,
                          uint64_t calls)
{
    struct call_tree *tree = &counts->tree;
    const size_t count = tree->nodes.count;
    const uint32_t index =
        parent == NO_NODE ? NO_NODE : call_tree_child(tree, parent, LEVEL_FUNCTION, function);
    if (index == NO_NODE) {
        counts->lost += calls;
        return NO_NODE;
    }
    struct call_node *node = &tree->nodes.items[index];
    if (index == count) {
        node->counted.function = function;
        node->counted.self_wait_ns = 0;
    }
    node->cost.self.samples += calls;
    return index;
}

void call_counts_charge(struct call_counts *counts, uint32_t node, uint64_t self_ns,
                        uint64_t wait_ns)
{
    struct call_node *nodes = counts->tree.nodes.items;
    if (node == NO_NODE || nodes[node].level == LEVEL_THREAD)
        return;
    nodes[node].cost.self.weight += self_ns;
    nodes[node].counted.self_wait_ns += MIN(wait_ns, self_ns);
}

static void send_names(const struct call_counts *counts, struct event_sink sink)
{
    AUTO_MAP struct map leaders = {0};
    vec_each (function, &counts->functions)
        event_send(sink,
                   (struct event){EVENT_LOCATION, .location = &(struct named_location){
                                                      function->name, .module = function->module,
                                                      .offset = (int64_t)function->offset,
                                                      .outer = -1, .build_id = function->build_id,
                                                      .address = (int64_t)function->offset}});
    event_send(sink,
               (struct event){EVENT_LOCATION, .location = &(struct named_location){
                                                  .outer = -1, .pseudo_frame = PSEUDO_CUT + 1}});
    for (size_t i = 0; i < counts->threads.count; i++) {
        const struct counted_thread *thread = &counts->threads.items[i];
        uint64_t *leader = &map_put(&leaders, (uint64_t)thread->pid)->number;
        *leader = *leader ?: i + 1;
        event_send(sink, (struct event){EVENT_NUMBERED_THREAD, .thread = &(struct numbered_thread){
                                                                   .number = (int64_t)i,
                                                                   .pid = thread->pid,
                                                                   .tid = thread->tid,
                                                                   .leader = (int64_t)*leader - 1,
                                                                   .name = thread->name}});
    }
}

/* A sample without weight is ignored, and one holds at most UINT32_MAX calls. */
static void send_times(const struct call_node *node, int64_t stack, struct event_sink sink)
{
    struct timed_sample sample = {.thread = node->counted.thread,
                                  .stack = stack,
                                  .weight = (int64_t)node->counted.self_wait_ns,
                                  .cpu = -1,
                                  .is_blocked = true};
    uint64_t calls = MIN(node->cost.self.samples, UINT64_C(1) << 44);
    if (sample.weight)
        event_send(sink, (struct event){EVENT_TIMED_SAMPLE, .timed = &sample});
    sample.is_blocked = false;
    sample.weight = (int64_t)(node->cost.self.weight - node->counted.self_wait_ns ?: 1);
    do {
        sample.calls = (int64_t)MIN(calls, (uint64_t)UINT32_MAX);
        event_send(sink, (struct event){EVENT_TIMED_SAMPLE, .timed = &sample});
        sample.weight = 1;
    } while (calls -= (uint64_t)sample.calls);
}

/* A node below SENT_DEPTH is sent as its function, the mark of a cut, and its anchor's stack. */
void call_counts_send(const struct call_counts *counts, struct event_sink sink)
{
    const struct call_node *nodes = counts->tree.nodes.items;
    AUTO_FREE struct {
        uint32_t depth, anchor; /* the node itself, or its ancestor at SENT_DEPTH */
    } *paths = alloc_zeroed(counts->tree.nodes.count, sizeof *paths);
    AUTO_MAP struct map sent = {0}; /* by anchor and function: a stack's number plus 1 */
    int64_t stack[SENT_DEPTH + 2];
    send_names(counts, sink);
    for (uint32_t i = 0; i < counts->tree.nodes.count; i++) {
        const struct call_node *node = &nodes[i];
        size_t depth = 0;
        if (node->level == LEVEL_THREAD)
            continue;
        paths[i].depth = paths[node->parent].depth + 1;
        const bool is_cut = paths[i].depth > SENT_DEPTH;
        const uint32_t anchor = paths[i].anchor = is_cut ? paths[node->parent].anchor : i;
        assert(paths[anchor].depth <= SENT_DEPTH);
        const uint64_t key =
            (uint64_t)anchor << 32 | (is_cut ? node->counted.function : NO_FUNCTION);
        uint64_t *known = &map_put(&sent, key)->number;
        if (!*known) {
            if (is_cut) {
                stack[depth++] = node->counted.function;
                stack[depth++] = (int64_t)counts->functions.count;
            }
            for (uint32_t at = anchor; nodes[at].level != LEVEL_THREAD; at = nodes[at].parent)
                stack[depth++] = nodes[at].counted.function;
            event_send(sink, (struct event){EVENT_STACK, .stack = {stack, depth}});
            *known = sent.count;
        }
        send_times(node, (int64_t)*known - 1, sink);
    }
}
