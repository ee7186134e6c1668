#pragma once

/* Reads an instance's buffers, one for each CPU. */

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
