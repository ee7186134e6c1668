#pragma once

/* Keeps a sampler for each process of a run: its targets and their descendants, a cgroup's, or all.
 */

#include "libcore/instruments/sampler/fork_watch.h"
#include "libcore/instruments/sampler/sampler.h"

struct sampler_set_target {
    struct process_label process;
    bool awaits_exec;
};

/* Set the first two and zero the rest. */
struct sampler_set {
    struct sampling *sampling;
    VEC(struct sampler_set_target) targets;
    VEC(struct process_id)
    previous;          /* as of the last detaching; their parents may have gone since */
    struct map tried;  /* the pids of children, while they are listed */
    struct map ticked; /* the pids of the processes that a tick has found alive */
    struct time_budget searching;
    bool has_command; /* a target was launched by us */
    bool is_paused;
    struct fork_watch forks; /* during a pause */
};

/* Can be called again after sampler_set_pause(). */
bool sampler_set_attach(struct sampler_set *sampler_set, struct error *error);
/* Stops sampling, but keeps track of a command's new descendants. */
void sampler_set_pause(struct sampler_set *sampler_set);
void sampler_set_detach(struct sampler_set *sampler_set);

/* Counts one sample for every thread. Returns whether there was any. */
bool sampler_set_tick(struct sampler_set *sampler_set);
/* As for sampler_flush(). */
void sampler_set_flush(struct sampler_set *sampler_set, bool final);
