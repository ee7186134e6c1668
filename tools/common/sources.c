#include "tools/common/sources.h"

#include "libcore/instruments/heap/public.h"
#include "libcore/instruments/probe/public.h"
#include "libcore/instruments/sampler/public.h"
#include "libcore/instruments/sched/public.h"
#include "libcore/instruments/syscalls/public.h"

const struct source_kind *const source_kinds[] = {
    &bpf_source,       &tracefs_source, &ptrace_source, &perf_source,  &polling_source,
    &alloc_log_source, &count_source,   &sched_source,  &probe_source, NULL};
