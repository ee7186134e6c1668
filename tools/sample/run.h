#pragma once

/*
 * What sample does around its pipeline: waiting for the process, the bar, and asking what is stuck.
 */

#include "libcore/instruments/sampler/report/sample_report.h"
#include "tools/common/follow.h"
#include "tools/sample/screen.h"

/* Returns once a process has that name. */
bool sample_await_process(struct run *run, const char *name);

/*
 * Runs the pipeline to its end. If `analysis` is not NULL it may get one, which the caller frees.
 */
bool sample_follow(struct run *run, struct stacks_pipeline *stacks, struct follow *follow,
                   struct wait_analysis **analysis);
