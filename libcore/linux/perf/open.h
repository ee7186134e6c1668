#pragma once

/* Opening perf events, and saying why that failed: the same for sampling and for counting. */

#include <linux/perf_event.h>

#include "libcore/record/counter.h"
#include "libcore/record/process.h"

/* Since Linux 6.0; older headers lack it. */
#define PERF_FORMAT_LOST (1U << 4)

/* A thread; or with -1 whatever runs on the CPU, in a cgroup's directory unless that is -1 too. */
struct perf_target {
    pid_t tid;
    int cpu, cgroup_fd;
};

struct perf_event_attr perf_attributes_of(const struct counter *counter);
/* If `may_adapt`, it changes the attributes to what the kernel and our privilege allow. Failure
 * leaves its reason in errno. */
int perf_open(struct perf_event_attr *attributes, struct perf_target target, bool may_adapt);
/* Sets *fd to the directory, or to -1 for NULL. */
bool perf_open_cgroup(const char *directory, int *fd, struct error *error);
/* `process` is NULL for whole CPUs. Returns false. A shortage is no reason to try another source.
 */
bool perf_fail(int reason, const struct process_label *process, struct error *error);

/* Why we cannot have a counter even for ourselves, in a few words, or NULL. */
const char *counter_obstacle(const struct counter *counter);
/* The same as an error. Only for the CPU clock is another source worth trying. */
bool counter_check(const struct counter *counter, struct error *error);

/* The type of the events of a unit like "kprobe"; UINT32_MAX if the kernel has none. */
uint32_t perf_type_named(const char *unit);
/* Of those that are possible, online or not. */
int perf_cpu_count(void);
