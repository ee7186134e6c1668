#pragma once

/*
 * Keeps an unwinder's process set up to date by perf events, for a tracer whose own events come
 * from elsewhere: it attaches to the targets and their descendants, takes perf's records, and
 * removes the processes that have gone.
 */

#include "libcore/linux/perf/perf.h"
#include "libcore/unwind/unwinder.h"

struct perf_follower {
    struct trace_writer *writer;
    struct perf *perf;      /* the owner's, once it is attached */
    const char *cpu_notice; /* the last that was sent */
    struct plan_sink plans; /* the owner may set it, to get the copy plans of runtimes */
    struct unwinder unwinder;
};

/* On one that is zero. It is freed with its unwinder. */
void perf_follower_init(struct perf_follower *follower, struct trace_writer *writer);

/* To the targets and their descendants, or without targets to all processes. */
bool perf_follower_attach(struct perf_follower *follower, struct perf *perf,
                          const pid_list *targets, struct error *error);
/* The same for one process that perf has let go of, if it is still there. */
void perf_follower_attach_again(struct perf_follower *follower, pid_t pid);
void perf_follower_take(struct perf_follower *follower, const struct perf_record *record);
/* To be called often, since a runtime may have no plan until it has started. */
void perf_follower_offer_plans(struct perf_follower *follower);
/* Removes those that had gone by the trace writer's time, and looks for the names of JIT code. */
void perf_follower_sweep(struct perf_follower *follower);

/* NULL for a process that is not followed. A stale one is read again, if the budget allows. */
struct followed_process *perf_follower_find(struct perf_follower *follower, pid_t pid);
/*
 * As EVENT_SAMPLE, unless it has no frame. `is_of_sleep` says that the sample is being delivered
 * by our perf events, which give one whenever its thread blocks, and that it is one of those.
 */
bool perf_follower_send_stack(struct perf_follower *follower, pid_t pid,
                              const struct perf_record *sample, bool is_of_sleep);
