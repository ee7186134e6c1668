#pragma once

/*
 * Tells a tracer which processes to follow: the targets and their descendants, and what the scope
 * adds. For a tracer that cannot apply the scope itself, it keeps looking for newcomers in /proc.
 */

#include "libcore/base/time_budget.h"
#include "libcore/instruments/syscalls/tracer.h"
#include "libcore/process/output_readers.h"
#include "libcore/process/target.h"

/* Zero is a new one. */
struct follower {
    struct tracer *tracer;
    pid_list output_readers;
    struct map members; /* the pids that the scope took in at the last search */
    struct time_budget searching;
    int64_t searched_ns;
};

/* Adds ourselves and the output's readers to the plan. Fails if that leaves nothing to trace. */
bool follower_prepare(struct follower *follower, struct trace_plan *plan,
                      const struct target_list *targets,
                      const struct output_destination *destination, struct error *error);
/* Fails if no target can be followed. */
bool follower_begin(struct follower *follower, struct tracer *tracer,
                    const struct target_list *targets, struct error *error);
/* Call it often: it keeps its own pace. */
void follower_update(struct follower *follower);
