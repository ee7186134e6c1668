#include "libcore/linux/perf/ring.h"

#include <assert.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static bool map(struct perf_ring *ring, int fd, size_t data_size, int flags)
{
    assert((data_size & (data_size - 1)) == 0);
    void *page =
        mmap(NULL, (size_t)getpagesize() + data_size, PROT_READ | PROT_WRITE, flags, fd, 0);
    if (page == MAP_FAILED)
        return false;
    *ring = (struct perf_ring){.page = page, .data_size = data_size};
    return true;
}

bool perf_ring_map(struct perf_ring *ring, int fd, size_t data_size)
{
    return map(ring, fd, data_size, MAP_SHARED);
}

bool perf_ring_allocate(struct perf_ring *ring, size_t data_size)
{
    if (!map(ring, -1, data_size, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE))
        return false;
    /* As with the kernel's, a helper that we fork is not to keep a copy. */
    madvise(ring->page, (size_t)getpagesize() + data_size, MADV_DONTFORK);
    ring->page->data_offset = (uint64_t)getpagesize();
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

static char *data_of(const struct perf_ring *ring)
{
    return (char *)ring->page + ring->page->data_offset;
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
    assert(ring->page->data_tail != ring->head);
    __atomic_store_n(&ring->page->data_tail, ring->page->data_tail + header->size,
                     __ATOMIC_RELEASE);
}

/* From `start` up to `end` of the oldest record, for a record that is to begin at `head`. */
static void copy_part(const struct perf_ring *from, const struct perf_ring *to, uint64_t head,
                      size_t start, size_t end)
{
    for (size_t size; start < end; start += size) {
        const char *source = at(from, start);
        const size_t offset = (head + start) & (to->data_size - 1);
        size = MIN(end - start, to->data_size - offset);
        size = MIN(size, (size_t)(data_of(from) + from->data_size - source));
        memcpy(data_of(to) + offset, source, size);
    }
}

void perf_ring_move(struct perf_ring *from, struct perf_ring *to,
                    size_t (*measure)(const void *context, const struct perf_ring *from),
                    const void *context)
{
    uint64_t head = to->page->data_head;
    const uint64_t end = __atomic_load_n(&to->page->data_tail, __ATOMIC_ACQUIRE) + to->data_size;
    perf_ring_refresh(from);
    for (const struct perf_event_header *header;
         (header = perf_ring_peek(from)) && head + header->size <= end; perf_ring_pop(from)) {
        const size_t last_word = header->size - sizeof(uint64_t);
        copy_part(from, to, head, 0, MIN(measure(context, from), last_word));
        copy_part(from, to, head, last_word, header->size);
        head += header->size;
    }
    __atomic_store_n(&to->page->data_head, head, __ATOMIC_RELEASE);
}

void perf_ring_rewind(struct perf_ring *ring)
{
    if (ring->page->data_tail == ring->page->data_head)
        ring->head = ring->page->data_tail = ring->page->data_head = 0;
}
