#include "libcore/linux/bpf/ring.h"

#include <bpf/bpf.h>
#include <sys/mman.h>
#include <unistd.h>

enum { TURN_SIZE = 1 << 20, ALIGNMENT = 8, CACHE_LINE = 64, LOOK_AHEAD = 1024 };

bool bpf_ring_map(struct bpf_ring *ring, int fd, size_t largest_record)
{
    const size_t page = (size_t)getpagesize();
    struct bpf_map_info info = {0};
    if (bpf_obj_get_info_by_fd(fd, &info, &(__u32){sizeof info}) < 0)
        return false;
    const size_t size = info.max_entries,
                 mapped_size = page + size + MIN(largest_record + page, size);
    void *consumed = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (consumed == MAP_FAILED)
        return false;
    const void *produced = mmap(NULL, mapped_size, PROT_READ, MAP_SHARED, fd, (off_t)page);
    if (produced == MAP_FAILED)
        munmap(consumed, page);
    else
        *ring = (struct bpf_ring){
            .consumed = consumed, .produced = produced, .size = size, .mapped_size = mapped_size};
    return produced != MAP_FAILED;
}

void bpf_ring_unmap(struct bpf_ring *ring)
{
    if (!ring->consumed)
        return;
    munmap(ring->consumed, (size_t)getpagesize());
    munmap((void *)ring->produced, ring->mapped_size);
    ring->consumed = NULL;
}

bool bpf_ring_read(struct bpf_ring *ring,
                   void (*take)(void *context, const void *record, size_t size), void *context)
{
    const char *data = (const char *)ring->produced + getpagesize();
    const unsigned long start = *ring->consumed;
    const unsigned long end = __atomic_load_n(ring->produced, __ATOMIC_ACQUIRE);
    unsigned long next = start, fetched = start;
    while (next < end && next - start < TURN_SIZE) {
        for (; fetched < MIN(next + LOOK_AHEAD, end); fetched += CACHE_LINE)
            __builtin_prefetch(data + (fetched & (ring->size - 1)));
        const char *header = data + (next & (ring->size - 1));
        const uint32_t word = __atomic_load_n((const uint32_t *)header, __ATOMIC_ACQUIRE);
        if (word & BPF_RINGBUF_BUSY_BIT)
            break;
        const size_t size = word & ~BPF_RINGBUF_DISCARD_BIT;
        if (!(word & BPF_RINGBUF_DISCARD_BIT))
            take(context, header + BPF_RINGBUF_HDR_SZ, size);
        next += (BPF_RINGBUF_HDR_SZ + size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    }
    __atomic_store_n(ring->consumed, next, __ATOMIC_RELEASE);
    return next == end;
}
