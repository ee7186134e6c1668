#pragma once

/*
 * Reads the records in a tracefs instance's ring buffers, of which each CPU has one.
 *
 * A read of trace_pipe_raw takes one page out of a ring. The kernel never waits for us: when a ring
 * is full it overwrites the oldest page, and flags the next page that we get. That flag becomes
 * `gap_until_ns`. The number of records lost comes from trace_ring_overruns().
 *
 * A call of trace_ring_read() is one turn through the CPUs. It leaves a CPU when the ring is empty,
 * when the records are newer than the turn's start, or after `pages_per_turn`, so that one busy CPU
 * cannot keep us from the others.
 *
 * Each CPU's records are in order of time, but a thread moves between CPUs. So a record may be
 * acted on only if no ring can still hold an earlier one, which is true up to `whole_until_ns`. The
 * caller keeps the later ones for its next turn; queue.h does that, and merges the CPUs.
 */

#include "libcore/linux/tracefs/format.h"

struct trace_ring {
    const struct tracefs_instance *instance;
    VEC(int) cpus; /* by number: the descriptor of each one's trace_pipe_raw */
    struct kbuffer *decoder;
    char *page;
    size_t page_size, pages_per_turn;
};

/* Close it on failure too. */
bool trace_ring_open(struct trace_ring *ring, const struct tracefs_instance *instance,
                     size_t cpu_buffer_bytes, struct error *error);
void trace_ring_close(struct trace_ring *ring);

struct ring_progress {
    int64_t whole_until_ns; /* every record up to then has been read */
    int64_t gap_until_ns;   /* records were overwritten, up to then at the latest; or 0 */
    bool has_more;
};

/* One CPU's records after another's, each CPU's in order. */
struct ring_progress trace_ring_read(struct trace_ring *ring,
                                     void (*take)(void *context, const struct trace_data *data),
                                     void *context);
/* How many records have been overwritten so far. */
uint64_t trace_ring_overruns(const struct trace_ring *ring);
