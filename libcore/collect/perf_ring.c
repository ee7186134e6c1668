#include "libcore/collect/perf_ring.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

bool perf_ring_map(struct perf_ring *ring, int fd, size_t data_size)
{
    void *page =
        mmap(NULL, (size_t)getpagesize() + data_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (page == MAP_FAILED)
        return false;
    *ring = (struct perf_ring){.page = page, .data_size = data_size};
    return true;
}

void perf_ring_unmap(struct perf_ring *ring)
{
    if (ring->page)
        munmap(ring->page, (size_t)getpagesize() + ring->data_size);
    ring->page = NULL;
}

void perf_ring_refresh(struct perf_ring *ring)
{
    if (ring->page)
        ring->head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
}

static const char *data_of(const struct perf_ring *ring)
{
    return (const char *)ring->page + ring->page->data_offset;
}

/* Records are multiples of 8 bytes long, so no aligned word is split by the ring's end. */
static const void *at(const struct perf_ring *ring, size_t offset)
{
    return data_of(ring) + ((ring->page->data_tail + offset) & (ring->data_size - 1));
}

const struct perf_event_header *perf_ring_peek(const struct perf_ring *ring)
{
    return ring->page && ring->page->data_tail != ring->head ? at(ring, 0) : NULL;
}

uint64_t perf_ring_word(const struct perf_ring *ring, size_t offset)
{
    return *(const uint64_t *)at(ring, offset);
}

const void *perf_ring_record(const struct perf_ring *ring, void *spare)
{
    const struct perf_event_header *header = at(ring, 0);
    const size_t before_end = (size_t)(data_of(ring) + ring->data_size - (const char *)header);
    if (header->size <= before_end)
        return header;
    memcpy(spare, header, before_end);
    memcpy((char *)spare + before_end, data_of(ring), header->size - before_end);
    return spare;
}

void perf_ring_pop(struct perf_ring *ring)
{
    const struct perf_event_header *header = at(ring, 0);
    __atomic_store_n(&ring->page->data_tail, ring->page->data_tail + header->size,
                     __ATOMIC_RELEASE);
}
