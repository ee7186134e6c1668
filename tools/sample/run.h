#pragma once

/*
 * Runs sample's pipeline, with what goes around it: --wait, the progress bar and the wait analysis.
 */

#include "libcore/instruments/sampler/report/sample_report.h"
#include "tools/common/follow.h"
#include "tools/sample/screen.h"

/* Returns once a process has that name. */
bool sample_await_process(struct run *run, const char *name);

/* Runs the pipeline to its end. Unless `analysis` is NULL it may be set; the caller frees it. */
bool sample_follow(struct run *run, struct stacks_pipeline *stacks, struct follow *follow,
                   struct wait_analysis **analysis);
