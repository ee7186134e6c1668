#pragma once

/* Gives copy plans to a BPF object that includes program/heap_copy.h. */

#include <sys/types.h>

#include "libcore/linux/bpf/object.h"
#include "libcore/linux/copy_plan/wire.h"

/* For skeleton_load(). */
struct map_setup copy_plans_setup(bool are_wanted);

/* Reads the kernel's BTF early, so that the first plan takes effect sooner. */
void copy_plans_prepare(void);

/*
 * The plan is run for the process and its forks, until each execs. With `needs_perf_events` the
 * object runs its plans only for threads that have perf events of their own.
 */
bool copy_plans_add(const struct skeleton *programs, pid_t pid, const struct copy_plan *plan,
                    bool needs_perf_events);
