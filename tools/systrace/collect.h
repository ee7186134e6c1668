#pragma once

/* Fills a trace index from live targets, perhaps also recording them, or from a recording. */

#include "libcore/instruments/sched/model/trace_index.h"
#include "libcore/symbol/debug_files.h"
#include "tools/common/scope.h"

struct collect_options {
    struct follow follow;
    const char *record_path, *names_path;
    int64_t window_ns;
    struct debug_search search;
};

/* The trace index may be NULL if there is a file. The caller builds it. */
bool collect_trace(struct run *run, struct collect_options *options, struct trace_index *trace);
