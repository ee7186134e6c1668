#pragma once

/*
 * Perf events on threads, present and future, or on whole CPUs: registers and stack bytes while a
 * thread runs, and word of each context switch, so that one that sleeps costs nothing to watch.
 */

#include "libcore/collect/perf_record.h"
#include "libcore/data/counter.h"
#include "libcore/data/process.h"

struct perf_request {
    const struct counter *counter;
    uint64_t period; /* events for each sample; with 0 the kernel aims at 1,000 samples a second */
    bool with_kernel_stacks, with_switches, with_children;
    bool is_bursty; /* it is worth larger rings, which take longer to set up */
};

struct perf;

struct perf *perf_new(const struct perf_request *request);
void perf_close(struct perf *perf);

/* Adds a process. It waits while that execs. */
bool perf_attach(struct perf *perf, const struct process_label *process, struct error *error);
/* In place of that, every CPU that is online; or if the directory is not NULL, that cgroup. */
bool perf_attach_all(struct perf *perf, const char *cgroup, struct error *error);

/* False when privilege allows no sample of a thread while it is in the kernel. */
bool perf_samples_kernel(const struct perf *perf);

struct perf_totals {
    uint64_t counted; /* all the events that there have been, sampled or not */
    uint64_t lost;    /* records */
    uint64_t untold;  /* of those: the kernel tells of a loss only before its next record */
};

struct perf_totals perf_read_totals(const struct perf *perf);

/* Delivers what has been recorded so far, in time order. */
void perf_drain(struct perf *perf, void (*take)(void *context, const struct perf_record *record),
                void *context);
