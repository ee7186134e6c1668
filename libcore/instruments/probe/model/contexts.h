#pragma once

/* An exact call graph: for each thread, a tree with a context for each chain of calls. */

#include "libcore/base/buffer.h"
#include "libcore/base/intern.h"
#include "libcore/record/event.h"

enum { MAX_CONTEXTS = 8000000 };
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

/* They are numbered from 1, and a parent comes first. A thread's own has none. */
struct context {
    uint32_t parent, function, thread;
    uint64_t calls, self_ns, wait_ns; /* the last is a part of the second */
};

/* Zero is an empty one. */
struct contexts {
    VEC(struct context) items;
    VEC(struct counted_function) functions;
    VEC(struct counted_thread) threads;
    struct map children, roots;
    struct intern_pool texts;
    uint64_t lost;
    bool has_stack_switches, has_goroutines; /* each makes some of the figures uncertain */
    uint64_t cost_ns, probed_calls;          /* for each of so many; the first is 0 if unknown */
};

void contexts_free(struct contexts *contexts);
/* Its texts are copied. Functions are numbered from 0. */
uint32_t contexts_add_function(struct contexts *contexts, struct counted_function function);
/* Each gives a context, or 0 once there are too many. The name has at most 16 bytes. */
uint32_t contexts_thread(struct contexts *contexts, uint64_t key, pid_t pid, pid_t tid,
                         const char *name);
uint32_t contexts_call(struct contexts *contexts, uint32_t parent, uint32_t function,
                       uint64_t calls);
/* Time outside every function does not count. */
void contexts_charge(struct contexts *contexts, uint32_t context, uint64_t self_ns,
                     uint64_t wait_ns);

/*
 * Of a function, or of its calls from one caller. Recursion counts once towards the last two times.
 */
struct graph_totals {
    const struct counted_function *function, *caller; /* the second is NULL unless it is an edge */
    uint64_t calls, self_ns, total_ns, wait_ns;
    bool is_critical;
    uint32_t under_way; /* while they are summed up */
};

struct call_summary {
    VEC(struct graph_totals) functions, edges;
    /* From the busiest thread's longest call, each the longest of the one before; none twice. */
    VEC(const struct counted_function *) critical_path;
    uint64_t calls, total_ns;
};

void call_summary_build(struct call_summary *summary, const struct contexts *contexts);
void call_summary_free(struct call_summary *summary);

/* As the data of STREAM_TIMED_SAMPLES. A very deep stack loses its middle. */
void contexts_send(const struct contexts *contexts, struct event_sink sink);
