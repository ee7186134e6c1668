#pragma once

/*
 * Opens perf events on threads, present and future, or on whole CPUs, and delivers their records.
 * They give registers and stack bytes while a thread runs, and report each context switch, so a
 * thread that sleeps costs nothing to watch.
 *
 * Each CPU has a ring (rings.h), which is in time order by itself. A drain first takes every ring's
 * head, and then keeps delivering the oldest record of any ring, up to those heads. So a mapping
 * comes before a sample in it, even from another CPU, and a busy target cannot make a drain go on
 * for ever. A record's space goes back to the kernel only after its callback has returned. When a
 * ring is full the kernel drops records, and says how many before the next that fits.
 */

#include "libcore/linux/copy_plan/wire.h"
#include "libcore/linux/perf/record.h"
#include "libcore/record/counter.h"
#include "libcore/record/process.h"

struct perf_request {
    const struct counter *counter;
    uint64_t period; /* events for each sample; with 0 the kernel aims at 1,000 samples a second */
    bool with_kernel_stacks, with_switches, with_children;
    bool is_bursty;      /* it is worth larger rings, which take longer to set up */
    bool is_brief;       /* a few samples will do, so the rings are small */
    bool lacks_stacks;   /* for the counter's samples */
    bool is_for_tasks;   /* only starts and exits are wanted, which small rings can hold */
    bool with_data_maps; /* PERF_MAPPED comes for all mappings, not only those of code */
};

enum { MAX_PERF_TAGS = 8 };

/* A tracepoint whose every hit gives a sample. */
struct perf_tracepoint {
    unsigned tag, id;   /* the tag is from 1 */
    const char *filter; /* as for tracefs, or NULL; it has to outlive the events */
    uint32_t stack_bytes;
    bool with_kernel_stacks;
};

struct perf;

struct perf *perf_new(const struct perf_request *request);
void perf_close(struct perf *perf);

/* Adds a process. It waits while that execs. */
bool perf_attach(struct perf *perf, const struct process_label *process, struct error *error);
/* In place of that, every CPU that is online; or if the directory is not NULL, that cgroup. */
bool perf_attach_all(struct perf *perf, const char *cgroup, struct error *error);

/* Closes the events of threads that have ended and have left no descendant. */
void perf_close_ended(struct perf *perf);

/* Whether a CPU has come online since the last look. It reads a file: ask a few times a second. */
bool perf_has_new_cpus(struct perf *perf);
/*
 * After that has said so: extends the events to those CPUs, for these processes unless they are on
 * whole CPUs. Returns a notice for the user.
 */
const char *perf_attach_new_cpus(struct perf *perf, const pid_list *pids);

/* Before anything is attached. It is off until perf_enable_tracepoints(). */
void perf_add_tracepoint(struct perf *perf, const struct perf_tracepoint *tracepoint);
void perf_enable_tracepoints(struct perf *perf);
/*
 * Once something is attached: a sample with the registers whenever any process comes to that offset
 * in a file. Failure leaves its reason in errno.
 */
bool perf_add_uprobe(struct perf *perf, unsigned tag, int fd, uint64_t offset);

/*
 * From now on the samples of the process and of its forks have `heap_copies`: those of the
 * tracepoints if there are any, or else the counter's. The first call loads a BPF program. False
 * where that cannot be done.
 */
bool perf_add_copy_plan(struct perf *perf, pid_t pid, const struct copy_plan *plan);
/*
 * A thread that has inherited the counter before that first call lacks the program. This gives it
 * a second counter that has it, whose samples replace those of the first.
 */
void perf_add_copying_counter(struct perf *perf, pid_t tid);
/* Whether all threads' context switches are reported; and the way to have one thread's. */
bool perf_has_switches(const struct perf *perf);
bool perf_add_switches(struct perf *perf, pid_t tid);
/*
 * While a sample is delivered: whether its thread has by now given a later record of that kind,
 * which is PERF_BLOCKED or PERF_SAMPLED. True also if that record may have been lost.
 */
bool perf_look_ahead(struct perf *perf, const struct perf_record *sample,
                     enum perf_record_kind kind);

/* False when privilege allows no sample of a thread while it is in the kernel. */
bool perf_samples_kernel(const struct perf *perf);

struct perf_totals {
    uint64_t counted;    /* all the events that there have been, sampled or not */
    uint64_t lost;       /* records */
    uint64_t unreported; /* of those: the kernel tells of a loss only before its next record */
};

struct perf_totals perf_read_totals(struct perf *perf);

/* Delivers what has been recorded so far, in time order. */
void perf_drain(struct perf *perf, void (*take)(void *context, const struct perf_record *record),
                void *context);
/* The same in steps: the first gives the time of the oldest record, as the second does of the first
 * that it leaves, or NEVER_NS. */
int64_t perf_refresh(struct perf *perf);
int64_t perf_drain_until(struct perf *perf, int64_t until_ns,
                         void (*take)(void *context, const struct perf_record *record),
                         void *context);
