#pragma once

/* Shows a trace index as the command line asks: a report, its events, an export or the view. */

#include "libcore/instruments/sched/model/summary.h"
#include "tools/common/tool.h"

/* The numbers are positions among the choices of --format. */
enum look_format { LOOK_TEXT = 0, LOOK_JSON = 1, LOOK_CHROME = 2 };

struct look {
    struct stack_filter filter; /* its threads, processes and range */
    const char *longest;
    unsigned format;
    int64_t rows;
    bool lists_events, finds_path, is_live;
};

bool look_at(struct run *run, const struct look *look, const struct trace_index *trace);
