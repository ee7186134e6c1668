#pragma once

/*
 * A BPF program for perf events, which runs a thread's copy plan just before each of its samples.
 *
 * It writes the pieces into the ring that the sample goes to, as the samples of a BPF output event
 * on each CPU. So they are the records just before their sample, and cannot be mistaken for
 * another's: a loss between them has its own record.
 */

#include "libcore/linux/copy_plan/wire.h"
#include "libcore/linux/perf/rings.h"

struct perf_copier;

/* NULL where BPF cannot be had. It suits either tracepoints or all other events. */
struct perf_copier *perf_copier_open(bool is_for_tracepoints);
void perf_copier_close(struct perf_copier *copier);

bool perf_copier_add_ring(struct perf_copier *copier, const struct cpu_ring *ring);
/*
 * The program of a tracepoint's event runs at all of that tracepoint's hits, in any process. That
 * of another event runs also for the threads that inherit the event from now on.
 */
bool perf_copier_attach(const struct perf_copier *copier, int event_fd);
/* As copy_plans_add(). */
bool perf_copier_add_plan(const struct perf_copier *copier, pid_t pid, const struct copy_plan *plan,
                          bool needs_perf_events);
