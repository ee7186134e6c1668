#pragma once

/*
 * Merges the records of one or more rings into the order of time. trace_queue_read() copies each
 * CPU's records to the end of its lane, and trace_queue_drain() takes them from the lanes' fronts,
 * earliest first. Drain only up to the least `whole_until_ns` of the rings.
 */

#include "libcore/linux/tracefs/ring.h"

/* What has been read of one CPU's buffer. */
struct trace_lane {
    struct buffer records;
    size_t next;
    int cpu;
};

/* Zero is an empty one. */
struct trace_queue {
    VEC(struct trace_lane) lanes;
};

void trace_queue_free(struct trace_queue *queue);
/* The ring's CPUs get the lanes from `first_lane` on, which no other ring may use. */
struct ring_progress trace_queue_read(struct trace_queue *queue, struct trace_ring *ring,
                                      size_t first_lane);
/* Takes out the records up to a time, and returns how many. `take` may be NULL. */
uint64_t trace_queue_drain(struct trace_queue *queue, int64_t until_ns,
                           void (*take)(void *context, const struct trace_data *data),
                           void *context);
