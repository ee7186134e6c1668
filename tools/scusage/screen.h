#pragma once

/* The pipeline and live view of scusage: system calls, counted and timed. */

#include "libcore/instruments/syscalls/report/calls.h"
#include "tools/common/pipeline.h"

struct calls_pipeline {
    struct pipeline pipeline;
    struct call_stats stats;
    struct calls_style style;
    uint64_t lost_before_reset;
    struct text_view *details; /* the view of one call, while there is one */
    size_t detailed_call;      /* its index in `stats` */
};

struct calls_pipeline *calls_pipeline_new(void);
/* Since the last reset. */
uint64_t calls_pipeline_lost(const struct calls_pipeline *calls);
