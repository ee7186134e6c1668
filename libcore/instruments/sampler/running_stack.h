#pragma once

/*
 * The stack of one of perf's samples, with the frames that a language runtime keeps in the heap.
 *
 * With BPF those are copied along with the sample. Without it they have to be read afterwards.
 * That is as fair a sample, but only while the thread is in the same stretch of running. Once it
 * has blocked, its frames would charge CPU time to the line where it waits. So the context switches
 * that follow the sample decide, and the rings are drained at each interval.
 */

#include "libcore/instruments/sampler/sampler.h"
#include "libcore/linux/perf/record.h"

/* Has BPF run the copy plans of the runtimes that have been mapped since the last time. */
void running_stack_add_plans(struct sampling *sampling);

const struct captured_stack *running_stack_capture(struct sampler *sampler,
                                                   struct sampled_thread *thread,
                                                   const struct perf_record *sample);
