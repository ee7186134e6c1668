#pragma once

/* The processes that a run samples: its targets and their descendants, a cgroup's, or all. */

#include "libcore/source/stacks/sampler.h"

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
    struct allowance searching;
};

/* Can be called again after company_detach(). */
bool company_attach(struct company *company, struct error *error);
void company_detach(struct company *company);

/* Counts one sample for every thread. Returns whether there was any. */
bool company_tick(struct company *company);
/* As for sampler_flush(). */
void company_flush(struct company *company, bool final);
