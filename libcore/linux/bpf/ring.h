#pragma once

/*
 * Reads a BPF ring buffer. libbpf's reader gives each record's space back at once, and the line of
 * memory that says so then bounces between our CPU and the target's on each of its calls.
 */

#include "libcore/base/macros.h"

struct bpf_ring {
    unsigned long *consumed;       /* NULL when it is not mapped */
    const unsigned long *produced; /* the data follow a page later, and then their start again */
    size_t size, mapped_size;
};

/* Failure leaves its reason in errno. */
bool bpf_ring_map(struct bpf_ring *ring, int fd, size_t largest_record);
void bpf_ring_unmap(struct bpf_ring *ring);

/* Takes what is there now, up to about a mebibyte. Returns whether that was all. */
bool bpf_ring_read(struct bpf_ring *ring,
                   void (*take)(void *context, const void *record, size_t size), void *context);
