#pragma once

/* The processes that a run samples: its targets and their descendants, a cgroup's, or all. */

#include "libcore/instruments/sampler/fork_watch.h"
#include "libcore/instruments/sampler/sampler.h"

struct company_target {
    struct process_label process;
    bool awaits_exec;
};

/* Set the first two and zero the rest. */
struct company {
    struct sampling *sampling;
    VEC(struct company_target) targets;
    VEC(struct process_id) kin; /* as of the last detaching; their parents may have gone since */
    struct map tried;           /* the pids of children, while they are listed */
    struct map ticked;          /* the pids of the processes that a tick has found alive */
    struct time_budget searching;
    bool has_command; /* a target was launched by us */
    bool is_paused;
    struct fork_watch forks; /* during a pause */
};

/* Can be called again after company_pause(). */
bool company_attach(struct company *company, struct error *error);
/* Stops sampling, but keeps track of a command's new descendants. */
void company_pause(struct company *company);
void company_detach(struct company *company);

/* Counts one sample for every thread. Returns whether there was any. */
bool company_tick(struct company *company);
/* As for sampler_flush(). */
void company_flush(struct company *company, bool final);
