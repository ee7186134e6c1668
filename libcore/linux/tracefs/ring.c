#include "libcore/linux/tracefs/ring.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <traceevent/kbuffer.h>
#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/linux/proc/procfs.h"

enum { PATH_SIZE = 64, MAX_CPUS = 8192, MAX_TURN_BYTES = 2 << 20 };

bool trace_ring_open(struct trace_ring *ring, const struct tracefs_instance *instance,
                     size_t cpu_buffer_bytes, struct error *error)
{
    const size_t page_size = (size_t)getpagesize();
    *ring = (struct trace_ring){
        .instance = instance,
        .decoder = kbuffer_alloc(KBUFFER_LSIZE_8, KBUFFER_ENDIAN_LITTLE),
        .page = alloc_bytes(page_size),
        .page_size = page_size,
        .pages_per_turn = MIN(cpu_buffer_bytes, (size_t)MAX_TURN_BYTES) / page_size + 1,
    };
    /* There is a directory for each CPU that can ever be, and a buffer once it has been online. */
    for (int cpu = 0; cpu < MAX_CPUS; cpu++) {
        char path[PATH_SIZE];
        snprintf(path, sizeof path, "per_cpu/cpu%d/trace_pipe_raw", cpu);
        const int fd = openat(instance->directory, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        if (fd < 0)
            break;
        vec_push(&ring->cpus, fd);
    }
    return (ring->decoder && ring->cpus.count && errno == ENOENT) ||
           tracefs_fail("trace_pipe_raw", error);
}

void trace_ring_close(struct trace_ring *ring)
{
    vec_each (fd, &ring->cpus)
        close_fd(fd);
    vec_free(&ring->cpus);
    if (ring->decoder)
        kbuffer_free(ring->decoder);
    free(ring->page);
    *ring = (struct trace_ring){0};
}

struct ring_progress trace_ring_read(struct trace_ring *ring,
                                     void (*take)(void *context, const struct trace_data *data),
                                     void *context)
{
    const int64_t began_ns = clock_now_ns();
    struct ring_progress progress = {.whole_until_ns = began_ns};
    for (int cpu = 0; cpu < (int)ring->cpus.count; cpu++) {
        unsigned long long time_ns = 0;
        size_t pages = 0;
        /* A busy CPU always has a little more, and taking that would only make small pages. */
        for (; pages < ring->pages_per_turn && (int64_t)time_ns <= began_ns; pages++) {
            if (read(ring->cpus.items[cpu], ring->page, ring->page_size) <= 0 ||
                kbuffer_load_subbuffer(ring->decoder, ring->page) < 0)
                break;
            const char *bytes = kbuffer_read_event(ring->decoder, &time_ns);
            if (kbuffer_missed_events(ring->decoder))
                progress.gap_until_ns = MAX(progress.gap_until_ns, (int64_t)time_ns);
            for (; bytes; bytes = kbuffer_next_event(ring->decoder, &time_ns))
                take(context,
                     &(struct trace_data){.bytes = bytes,
                                          .size = (size_t)kbuffer_event_size(ring->decoder),
                                          .time_ns = (int64_t)time_ns,
                                          .cpu = cpu});
        }
        if (pages == ring->pages_per_turn && (int64_t)time_ns <= began_ns) {
            progress.has_more = true;
            progress.whole_until_ns = MIN(progress.whole_until_ns, (int64_t)time_ns);
        }
    }
    return progress;
}

uint64_t trace_ring_overruns(const struct trace_ring *ring)
{
    AUTO_BUFFER struct buffer text = {0};
    uint64_t sum = 0;
    for (int cpu = 0; cpu < (int)ring->cpus.count; cpu++) {
        char path[PATH_SIZE];
        uint64_t count;
        snprintf(path, sizeof path, "per_cpu/cpu%d/stats", cpu);
        if (tracefs_read(ring->instance, path, &text) &&
            proc_field(buffer_text(&text), "overrun:", &count))
            sum += count;
    }
    return sum;
}
