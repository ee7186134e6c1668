#pragma once

/* The ring buffer of a perf event. */

#include <linux/perf_event.h>

#include "libcore/base/macros.h"

struct perf_ring {
    struct perf_event_mmap_page *page; /* NULL when not mapped */
    size_t data_size;
    uint64_t head; /* how far the kernel had written at the last perf_ring_refresh() */
};

/* `data_size` is a power of two of at least a page. Failure leaves its reason in errno. */
bool perf_ring_map(struct perf_ring *ring, int fd, size_t data_size);
/* The same in ordinary memory, for perf_ring_move() to write to. */
bool perf_ring_allocate(struct perf_ring *ring, size_t data_size);
void perf_ring_unmap(struct perf_ring *ring);

void perf_ring_refresh(struct perf_ring *ring);
/* The header of the oldest record, or NULL. The rest of it may wrap around. */
const struct perf_event_header *perf_ring_peek(const struct perf_ring *ring);
/* The 8-byte word at an offset into the oldest record. */
uint64_t perf_ring_word(const struct perf_ring *ring, size_t offset);
/* The oldest record in one piece: in place, or in `spare`, which has room for 64 KiB. */
const void *perf_ring_record(const struct perf_ring *ring, void *spare);
/* Gives the oldest record's space back to the kernel. */
void perf_ring_pop(struct perf_ring *ring);

/*
 * Moves as many records as fit to an allocated ring, which another thread may be reading. Of each
 * it copies the last word, and as many bytes from its start as `measure` gives for the oldest.
 */
void perf_ring_move(struct perf_ring *from, struct perf_ring *to,
                    size_t (*measure)(const void *context, const struct perf_ring *from),
                    const void *context);
/* If an allocated ring is empty, lets it begin at its first byte again. Not during a move. */
void perf_ring_rewind(struct perf_ring *ring);
