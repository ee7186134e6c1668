#pragma once

/*
 * The exact call graph of probe --calls: a call tree with a root for each thread, in which every
 * call is counted and timed.
 */

#include "libcore/base/buffer.h"
#include "libcore/base/intern.h"
#include "libcore/profile/call_tree.h"

enum { MAX_COUNTED_NODES = 8000000 };
#define NO_FUNCTION (UINT32_MAX - 1)

struct counted_function {
    const char *name; /* NULL if it has none */
    const char *module, *build_id;
    uint64_t offset;
};

struct counted_thread {
    pid_t pid, tid;
    char name[16];
};

/* Zero is an empty one. */
struct call_counts {
    struct call_tree tree; /* its nodes use `counted`, and have no locations */
    VEC(struct counted_function) functions;
    VEC(struct counted_thread) threads;
    struct intern_pool texts;
    uint64_t lost;                           /* calls */
    bool has_stack_switches, has_goroutines; /* each makes some of the figures uncertain */
    uint64_t cost_ns;                        /* what probing adds to one call; 0 if unknown */
    uint64_t probed_calls;                   /* how many calls had that cost */
};

void call_counts_free(struct call_counts *counts);
/* Copies its texts, and returns its index. */
uint32_t call_counts_add_function(struct call_counts *counts, struct counted_function function);
/* Each returns a node, or NO_NODE once the tree is full. 15 bytes of the name are read. */
uint32_t call_counts_thread(struct call_counts *counts, uint64_t key, pid_t pid, pid_t tid,
                            const char *name);
uint32_t call_counts_call(struct call_counts *counts, uint32_t parent, uint32_t function,
                          uint64_t calls);
/* Adds to a node's own time, of which the wait is a part. A root or NO_NODE takes none. */
void call_counts_charge(struct call_counts *counts, uint32_t node, uint64_t self_ns,
                        uint64_t wait_ns);

/* The totals of a function, or of an edge: its calls from one caller. */
struct graph_totals {
    const struct counted_function *function, *caller; /* the second is NULL unless it is an edge */
    uint64_t calls, self_ns;
    uint64_t total_ns, wait_ns; /* a recursive call counts once towards these */
    bool is_critical;
    uint32_t open_calls; /* on the path to the node being summed */
};

struct call_summary {
    VEC(struct graph_totals) functions, edges;
    /* The busiest thread's longest call, that one's longest callee, and so on, without repeats. */
    VEC(const struct counted_function *) critical_path;
    uint64_t calls, total_ns;
};

/* Also sets the totals of the nodes. */
void call_summary_build(struct call_summary *summary, struct call_counts *counts);
void call_summary_free(struct call_summary *summary);

/* Sends the tree as the events of STREAM_TIMED_SAMPLES, for prof. A very deep stack loses its
 * middle. */
void call_counts_send(const struct call_counts *counts, struct event_sink sink);
