#pragma once

/*
 * A ring for each CPU that is online, which all the events on that CPU write to. Inherited events
 * cannot have a ring for each thread.
 *
 * A sample with its stack takes 64 KiB, so a ring that the limit on locked memory keeps small is
 * full after a few milliseconds. A thread then copies the records, as they come, to a larger ring
 * in ordinary memory.
 */

#include <pthread.h>

#include "libcore/linux/copy_plan/collector.h"
#include "libcore/linux/perf/cpus.h"
#include "libcore/linux/perf/record.h"

struct cpu_ring {
    int cpu;
    int fd;                  /* an event that counts nothing, and owns the kernel's ring */
    struct perf_ring kernel; /* the one to read, unless there is a copy */
    struct perf_ring copy;
    bool is_offline; /* it has gone since */
    struct copy_collector
        heap_copies; /* for the next record, if that is a sample of `copied_tid` */
    pid_t copied_tid;
};

/* Set the first four and zero the rest. It must not move once it is open. */
struct perf_rings {
    size_t wanted_size;
    size_t kernel_limit; /* may be less, since the kernel clears each ring as it sets it up */
    bool has_stacks, has_periods; /* in the samples */
    VEC(struct cpu_ring) cpus;
    size_t copy_size;
    size_t kernel_size; /* of each that was there at the start */
    struct worker *copier;
    int stop_fd;
    pthread_mutex_t lock; /* while there is a copier: held to move records */
};

/* These two leave the reason for a failure in errno; ENOBUFS is too little lockable memory. */
bool perf_rings_open(struct perf_rings *rings);
/* For a CPU that has come online since. It moves the items of `cpus`. */
bool perf_rings_add(struct perf_rings *rings, int cpu);
void perf_rings_close(struct perf_rings *rings);

/* Makes all that the kernel has written visible in the rings that cpu_ring_readable() gives. */
void perf_rings_refresh(struct perf_rings *rings);
/* After reading: keeps the copies from touching more memory than their backlog needs. */
void perf_rings_rewind(struct perf_rings *rings);

/* perf_record_follows() for all of them, as far as the kernel has written by now. */
bool perf_rings_look_ahead(struct perf_rings *rings, const struct perf_record *sample,
                           enum perf_record_kind kind);

static inline struct perf_ring *cpu_ring_readable(struct cpu_ring *ring)
{
    return ring->copy.page ? &ring->copy : &ring->kernel;
}
