#pragma once

/*
 * Wall-clock stacks of every thread of a process, which is never stopped.
 *
 * A running thread's stack comes from perf events. A blocked thread's is read from its memory once,
 * and stands until a context switch says that it has run. Any of this can wait on the target's
 * locks, so a sampler belongs to a worker's thread.
 */

#include "libcore/data/event.h"

struct sampler;

/* With `awaits_exec`, sampling begins when the process execs. */
struct sampler *sampler_open(const struct process_label *process, bool awaits_exec,
                             int64_t interval_ns, struct event_sink sink, struct error *error);
void sampler_close(struct sampler *sampler);

/* Takes in what the kernel has recorded. Its buffers hold only some tens of samples. */
void sampler_drain(struct sampler *sampler);
/* Counts one sample for every thread. */
void sampler_tick(struct sampler *sampler);
/* Sends the samples that are held back to be sent in bulk; if `final`, every last one. */
void sampler_flush(struct sampler *sampler, bool final);
