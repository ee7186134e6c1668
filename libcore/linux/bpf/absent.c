/* Stands in for BPF in a build without it. */

#include "libcore/linux/bpf/perf_copier.h"

struct perf_copier *perf_copier_open(UNUSED bool is_for_tracepoints)
{
    return NULL;
}

/* There is never one to pass to these. */

void perf_copier_close(UNUSED struct perf_copier *copier)
{
}

bool perf_copier_add_ring(UNUSED struct perf_copier *copier, UNUSED const struct cpu_ring *ring)
{
    return false;
}

bool perf_copier_attach(UNUSED const struct perf_copier *copier, UNUSED int event_fd)
{
    return false;
}

bool perf_copier_add_plan(UNUSED const struct perf_copier *copier, UNUSED pid_t pid,
                          UNUSED const struct copy_plan *plan, UNUSED bool needs_perf_events)
{
    return false;
}
