#pragma once

/* Sampling by perf events, whose rings all the processes of a run share. */

#include "libcore/instruments/sampler/sampler.h"

/* Opens the events on whole CPUs, or on a cgroup. */
bool by_perf_attach_all(struct sampling *sampling, struct error *error);
/* Takes on a process that the events cover already. It is NULL only if that has gone. */
struct sampler *by_perf_adopt(struct sampling *sampling, pid_t pid);
/* To be called often, since the rings hold few samples. It may add samplers. */
void by_perf_drain(struct sampling *sampling);

/* Extends the events to CPUs that have come online. */
void by_perf_follow_cpus(struct sampling *sampling);
/* False, with an error that rules out other sources, if we have next to no descriptors left. */
bool by_perf_check_descriptors(struct error *error);

/* At the end of --once: waits a while for the stacks of threads that wait for a CPU. */
void by_perf_await_last_stacks(struct sampling *sampling);
/* Before the events are closed: reports the last losses, and the time that gave no sample. */
void by_perf_report_totals(struct sampling *sampling);

/* The rest is shared only by by_perf.c and perf_records.c. */

/* Sends a thread's pending ticks, with its latest stack. */
void by_perf_send_pending(const struct sampler *sampler, struct sampled_thread *thread,
                          int64_t time_ns, bool sampled);
/* After an exec or a loss, nothing that we knew of any thread can be relied on. */
void by_perf_recheck_threads(struct sampler *sampler);
/* Reads the maps and the threads again, if a loss has put them in doubt. */
void by_perf_refresh(struct sampler *sampler);
