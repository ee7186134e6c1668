#pragma once

/* Shows a trace index as the command line asks: a report, its events, an export or the view. */

#include "libcore/instruments/sched/model/summary.h"
#include "tools/common/tool.h"

/* The numbers are positions among the choices of --format. */
enum show_format { SHOW_TEXT = 0, SHOW_JSON = 1, SHOW_CHROME = 2 };

struct show_options {
    struct stack_filter filter; /* its threads, processes and range */
    const char *longest;
    unsigned format;
    int64_t rows;
    bool lists_events, finds_path, is_live;
};

bool show_trace(struct run *run, const struct show_options *options,
                const struct trace_index *trace);
