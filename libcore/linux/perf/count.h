#pragma once

/* One event counted, without samples. Attaching waits while a target execs. */

#include "libcore/linux/perf/cpus.h"
#include "libcore/linux/perf/fds.h"
#include "libcore/linux/perf/open.h"

/* Set the counter and zero the rest. */
struct perf_count {
    const struct counter *counter;
    struct perf_fds fds;
    size_t targets;       /* the threads or CPUs that it is on */
    const char *obstacle; /* why the count would be only a part, or NULL */
    bool omits_kernel;    /* for want of privilege */
};

void perf_count_close(struct perf_count *count);

/* Its threads, and the threads and children to come. With `awaits_exec`, only from its exec on. */
bool perf_count_process(struct perf_count *count, const struct process_label *process,
                        bool awaits_exec, struct error *error);
/* Every CPU; or if the directory is not NULL, that cgroup. */
bool perf_count_all(struct perf_count *count, const char *cgroup, struct error *error);

struct counter_reading perf_count_read(struct perf_count *count);
