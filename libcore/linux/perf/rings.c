#include "libcore/linux/perf/rings.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/base/worker.h"
#include "libcore/linux/perf/open.h"

enum {
    SMALLEST_RING = 128 << 10,
    AMPLE_RING = 4 << 20, /* 64 samples, which is enough between two readings */
    ALL_RINGS = 128 << 20,
    ALL_COPIES = 512 << 20, /* touched only as far as there is a backlog */
    WAKE_UPS_PER_RING = 8,
};

static bool needs_copy(const struct perf_rings *rings, size_t size)
{
    return rings->has_stacks && size < AMPLE_RING;
}

static void close_ring(struct cpu_ring *ring)
{
    perf_ring_unmap(&ring->kernel);
    perf_ring_unmap(&ring->copy);
    close_fd(&ring->fd);
    copy_collector_free(&ring->heap_copies);
}

/* The owner is on our own thread: that of a target would report a hang-up once the target ends. */
static bool open_ring(struct perf_rings *rings, int cpu, size_t size)
{
    const bool is_copied = needs_copy(rings, size);
    struct perf_event_attr attributes = {
        .size = sizeof attributes,
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .disabled = true,
        .exclude_kernel = true,
        .use_clockid = true,
        .clockid = CLOCK_MONOTONIC,
        .watermark = is_copied,
        .wakeup_watermark = is_copied ? (uint32_t)(size / WAKE_UPS_PER_RING) : 0,
    };
    struct cpu_ring ring = {.cpu = cpu,
                            .fd = perf_open(&attributes, (struct perf_target){.cpu = cpu}, false)};
    if (ring.fd < 0)
        return false;
    const bool is_mapped = perf_ring_map(&ring.kernel, ring.fd, size);
    if (is_mapped && (!is_copied || perf_ring_allocate(&ring.copy, rings->copy_size)))
        return vec_push(&rings->cpus, ring);
    const int reason = !is_mapped && errno == EPERM ? ENOBUFS : errno;
    close_ring(&ring);
    errno = reason;
    return false;
}

static size_t measure(const void *context, const struct perf_ring *ring)
{
    const struct perf_rings *rings = context;
    return perf_record_used_size(ring, rings->has_periods);
}

static void copy_records(struct perf_rings *rings)
{
    pthread_mutex_lock(&rings->lock);
    vec_each (ring, &rings->cpus)
        if (ring->copy.page)
            perf_ring_move(&ring->kernel, &ring->copy, measure, rings);
    pthread_mutex_unlock(&rings->lock);
}

/* Since Linux 6.12 a thread with a short time slice gets a busy CPU at once, without privilege. */
static void ask_for_short_slice(void)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime_ns, deadline_ns, period_ns;
    } attributes = {.size = sizeof attributes,
                    .policy = SCHED_OTHER,
                    .nice = getpriority(PRIO_PROCESS, 0),
                    .runtime_ns = 100 * MICROSECOND_NS};
    if (sched_getscheduler(0) == SCHED_OTHER)
        syscall(SYS_sched_setattr, 0, &attributes, 0);
}

static void run_copier(void *data)
{
    struct perf_rings *rings = *(struct perf_rings **)data;
    AUTO_VEC VEC(struct pollfd) polls = {0};
    vec_push(&polls, (struct pollfd){.fd = rings->stop_fd, .events = POLLIN});
    vec_each (ring, &rings->cpus)
        if (ring->copy.page)
            vec_push(&polls, (struct pollfd){.fd = ring->fd, .events = POLLIN});
    ask_for_short_slice();
    while ((poll(polls.items, polls.count, -1) >= 0 || errno == EINTR) && !polls.items[0].revents)
        copy_records(rings);
}

/* Without one, the records are still copied at each reading, and those that did not fit are lost.
 */
static void start_copier(struct perf_rings *rings)
{
    const bool is_needed = vec_any(ring, &rings->cpus, ring->copy.page != NULL);
    rings->stop_fd = is_needed ? eventfd(0, EFD_CLOEXEC) : -1;
    if (rings->stop_fd >= 0 &&
        !(rings->copier = worker_call_begin(run_copier, &rings, sizeof(void *))))
        close_fd(&rings->stop_fd);
}

static void stop_copier(struct perf_rings *rings)
{
    if (!rings->copier)
        return;
    eventfd_write(rings->stop_fd, 1);
    worker_call_end(rings->copier, &(void *){0}, sizeof(void *), NEVER_NS);
    rings->copier = NULL;
    close_fd(&rings->stop_fd);
}

static bool is_lack_of_memory(int reason)
{
    return reason == ENOBUFS || reason == ENOMEM;
}

/* Gives them the largest rings, up to that size, that the limit on locked memory allows for all. */
static size_t open_rings(struct perf_rings *rings, const cpu_list *cpus, size_t size)
{
    const size_t before = rings->cpus.count;
    for (;; size /= 2) {
        size_t opened = 0;
        while (opened < cpus->count && open_ring(rings, cpus->items[opened], size))
            opened++;
        if (opened == cpus->count) {
            errno = 0; /* that of a larger size would pass for a shortage later on */
            return size;
        }
        const int reason = errno;
        while (rings->cpus.count > before)
            close_ring(&rings->cpus.items[--rings->cpus.count]);
        errno = reason;
        if (size == SMALLEST_RING || !is_lack_of_memory(reason))
            return 0;
    }
}

static size_t share_of(size_t total, size_t count, size_t size)
{
    while (size > SMALLEST_RING && size * count > total)
        size /= 2;
    return size;
}

bool perf_rings_open(struct perf_rings *rings)
{
    AUTO_VEC cpu_list cpus = {0};
    if (!cpu_list_online(&cpus))
        return false;
    rings->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    rings->copy_size = share_of(ALL_COPIES, cpus.count, rings->wanted_size);
    rings->kernel_size =
        open_rings(rings, &cpus, share_of(ALL_RINGS, cpus.count, rings->kernel_limit));
    if (rings->kernel_size)
        start_copier(rings);
    return rings->kernel_size;
}

bool perf_rings_add(struct perf_rings *rings, int cpu)
{
    stop_copier(rings);
    const bool is_added =
        open_rings(rings, &(cpu_list){.items = &cpu, .count = 1}, rings->kernel_size);
    const int reason = errno;
    start_copier(rings);
    errno = reason;
    return is_added;
}

void perf_rings_close(struct perf_rings *rings)
{
    stop_copier(rings);
    vec_each (ring, &rings->cpus)
        close_ring(ring);
    vec_free(&rings->cpus);
}

void perf_rings_refresh(struct perf_rings *rings)
{
    copy_records(rings);
    vec_each (ring, &rings->cpus)
        perf_ring_refresh(cpu_ring_readable(ring));
}

void perf_rings_rewind(struct perf_rings *rings)
{
    pthread_mutex_lock(&rings->lock);
    vec_each (ring, &rings->cpus)
        if (ring->copy.page)
            perf_ring_rewind(&ring->copy);
    pthread_mutex_unlock(&rings->lock);
}

bool perf_rings_look_ahead(struct perf_rings *rings, const struct perf_record *sample,
                           enum perf_record_kind kind)
{
    copy_records(rings);
    return vec_any(ring, &rings->cpus, perf_record_follows(*cpu_ring_readable(ring), sample, kind));
}
