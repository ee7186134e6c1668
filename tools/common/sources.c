#include "tools/common/sources.h"

const struct source_kind *const source_kinds[] = {
    &bpf_source,    &tracefs_source, &ptrace_source, &perf_source,  &polling_source,
    &ledger_source, &count_source,   &sched_source,  &probe_source, NULL};
