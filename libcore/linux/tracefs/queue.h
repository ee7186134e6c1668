#pragma once

/* The records of one or more rings, merged into the order of time. Zero is an empty one. */

#include "libcore/linux/tracefs/ring.h"

/* What has been read of one CPU's buffer. */
struct trace_lane {
    struct buffer records;
    size_t next;
    int cpu;
};

struct trace_queue {
    VEC(struct trace_lane) lanes;
};

void trace_queue_free(struct trace_queue *queue);
/* `first_lane` keeps apart the rings, each of which has a lane for every CPU. */
struct ring_progress trace_queue_read(struct trace_queue *queue, struct trace_ring *ring,
                                      size_t first_lane);
/* Takes out the records up to a time, and returns how many. `take` may be NULL. */
uint64_t trace_queue_drain(struct trace_queue *queue, int64_t until_ns,
                           void (*take)(void *context, const struct trace_data *data),
                           void *context);
