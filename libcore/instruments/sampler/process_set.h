#pragma once

/* The processes that a run samples: its targets and their descendants, a cgroup's, or all. */

#include "libcore/instruments/sampler/fork_watch.h"
#include "libcore/instruments/sampler/sampler.h"

struct process_set_target {
    struct process_label process;
    bool awaits_exec;
};

/* Set the first two and zero the rest. */
struct process_set {
    struct sampling *sampling;
    VEC(struct process_set_target) targets;
    VEC(struct process_id) kin; /* as of the last detaching; their parents may have gone since */
    struct map tried;           /* the pids of children, while they are listed */
    struct map ticked;          /* the pids of the processes that a tick has found alive */
    struct time_budget searching;
    bool has_command; /* a target was launched by us */
    bool is_paused;
    struct fork_watch forks; /* during a pause */
};

/* Can be called again after process_set_pause(). */
bool process_set_attach(struct process_set *process_set, struct error *error);
/* Stops sampling, but keeps track of a command's new descendants. */
void process_set_pause(struct process_set *process_set);
void process_set_detach(struct process_set *process_set);

/* Counts one sample for every thread. Returns whether there was any. */
bool process_set_tick(struct process_set *process_set);
/* As for sampler_flush(). */
void process_set_flush(struct process_set *process_set, bool final);
