#include "libcore/linux/perf/perf.h"

#include <errno.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "libcore/base/shortage.h"
#include "libcore/linux/arch.h"
#include "libcore/linux/bpf/perf_copier.h"
#include "libcore/linux/kernel_clock.h"
#include "libcore/linux/perf/open.h"
#include "libcore/linux/perf/perf_state.h"
#include "libcore/linux/proc/procfs.h"

enum {
    STACK_COPY_SIZE = MAX_RECORD_SIZE - 8, /* the kernel trims it to what a record can hold */
    TASKS_RING = 128 << 10,
    BRIEF_RING = 512 << 10,
    USUAL_RING = 4 << 20,
    LARGEST_RING = 16 << 20,
    FEWEST_SAMPLES_IN_RING = 8,
    LISTING_ROUNDS = 4,
    SAMPLES_A_SECOND = 1000,
    EXTRAS_BETWEEN_SWEEPS = 64,
};

/* The flags of a perf_fd. */
enum { IS_TRACEPOINT = 1, IS_COUNTER = 2 };

static struct perf_event_attr attributes_for(const struct perf_request *request)
{
    return (struct perf_event_attr){
        .size = sizeof(struct perf_event_attr),
        .type = request->counter->type,
        .config = request->counter->config,
        .sample_period = request->period ?: SAMPLES_A_SECOND,
        .freq = !request->period,
        /* With a fixed period, asking for it would sample every software event. */
        .sample_type = PERF_RECORD_CONTENTS | (request->period ? 0 : PERF_SAMPLE_PERIOD),
        .read_format = PERF_FORMAT_LOST,
        .sample_regs_user = arch_perf_register_mask,
        .sample_stack_user = request->lacks_stacks ? 0 : STACK_COPY_SIZE,
        .sample_id_all = true,
        .inherit = true,
        .inherit_thread = !request->with_children,
        .exclude_callchain_user = true,
        .exclude_callchain_kernel = !request->with_kernel_stacks,
        .context_switch = request->with_switches,
        .task = true,
        .comm = !request->is_for_tasks,
        .comm_exec = !request->is_for_tasks,
        .mmap = !request->is_for_tasks,
        .mmap2 = !request->is_for_tasks,
        .mmap_data = request->with_data_maps,
        .use_clockid = true,
        .clockid = CLOCK_MONOTONIC,
    };
}

struct perf *perf_new(const struct perf_request *request)
{
    struct perf *perf = alloc_zeroed(1, sizeof *perf);
    perf->attributes = attributes_for(request);
    perf->rings.wanted_size = request->is_for_tasks ? TASKS_RING
                              : request->is_bursty  ? LARGEST_RING
                                                    : USUAL_RING;
    perf->rings.kernel_limit = request->is_brief ? BRIEF_RING : perf->rings.wanted_size;
    perf->rings.has_stacks = !request->lacks_stacks;
    perf->rings.has_periods = perf->attributes.freq;
    perf->cgroup_fd = -1;
    return perf;
}

/* In a very small ring a stack that is cut, and says so, is better than one that is lost. */
static uint32_t fit_stack(const struct perf *perf, uint32_t bytes)
{
    return (uint32_t)MIN(bytes, perf->rings.kernel_size / FEWEST_SAMPLES_IN_RING);
}

static bool open_rings(struct perf *perf, const struct process_label *process, struct error *error)
{
    if (perf->rings.cpus.count)
        return true;
    if (!kernel_clock_is_ours(error))
        return false;
    if (!perf_rings_open(&perf->rings))
        return perf_fail(errno, process, error);
    perf->attributes.sample_stack_user = fit_stack(perf, perf->attributes.sample_stack_user);
    return true;
}

/* Like the counter, but without records of tasks and mappings. */
static struct perf_event_attr attributes_beside(const struct perf *perf, uint32_t type)
{
    struct perf_event_attr attributes = perf->attributes;
    attributes.type = type;
    attributes.task = attributes.comm = attributes.comm_exec = attributes.context_switch = false;
    attributes.mmap = attributes.mmap2 = attributes.mmap_data = attributes.exclude_idle = false;
    attributes.exclude_callchain_kernel = true;
    attributes.config = attributes.sample_stack_user = 0;
    return attributes;
}

/* `like` gives the tag and the filter, or is NULL for the counter. */
static bool add_event(struct perf *perf, struct perf_event_attr *attributes,
                      struct perf_target target, const struct cpu_ring *ring,
                      const struct perf_tracepoint *like)
{
    uint64_t id;
    target.cpu = ring->cpu;
    AUTO_CLOSE int fd = perf_open(attributes, target, !like && !perf->has_opened_event);
    if (fd < 0)
        return errno == ENODEV && target.tid < 0; /* the CPU has gone offline */
    perf->has_opened_event = true;
    if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) < 0 ||
        (like && ioctl(fd, PERF_EVENT_IOC_ID, &id) < 0) ||
        (like && like->filter && ioctl(fd, PERF_EVENT_IOC_SET_FILTER, like->filter) < 0))
        return false;
    if (like)
        map_put(&perf->tags, id)->number = like->tag;
    if (!like && perf->copier && !perf->tracepoints.count && attributes->sample_stack_user)
        perf_copier_attach(perf->copier, fd);
    const unsigned flags = attributes->disabled              ? IS_TRACEPOINT
                           : attributes == &perf->attributes ? IS_COUNTER
                                                             : 0;
    perf_fds_add(&perf->fds, (struct perf_fd){.fd = take_fd(&fd), .flags = flags});
    return true;
}

/* The counter and the tracepoints. */
static bool add_events(struct perf *perf, struct perf_target target, const struct cpu_ring *ring)
{
    if (!add_event(perf, &perf->attributes, target, ring, NULL))
        return false;
    vec_each (tracepoint, &perf->tracepoints) {
        struct perf_event_attr attributes = attributes_beside(perf, PERF_TYPE_TRACEPOINT);
        attributes.config = tracepoint->id;
        attributes.disabled = true;
        attributes.sample_stack_user = fit_stack(perf, tracepoint->stack_bytes);
        attributes.exclude_callchain_kernel = !tracepoint->with_kernel_stacks;
        if (!add_event(perf, &attributes, target, ring, tracepoint))
            return false;
    }
    return true;
}

void perf_add_tracepoint(struct perf *perf, const struct perf_tracepoint *tracepoint)
{
    vec_push(&perf->tracepoints, *tracepoint);
    perf->rings.has_stacks |= tracepoint->stack_bytes > 0;
}

static bool enable_if_tracepoint(UNUSED void *context, struct perf_fd event)
{
    if (event.flags & IS_TRACEPOINT)
        ioctl(event.fd, PERF_EVENT_IOC_ENABLE, 0);
    return true;
}

void perf_enable_tracepoints(struct perf *perf)
{
    perf->are_tracepoints_on = true;
    if (perf->tracepoints.count)
        perf_fds_visit(&perf->fds, enable_if_tracepoint, NULL);
}

/*
 * It is on whole CPUs: an inherited one would make the target's forks fail, looking for the path.
 */
static bool add_uprobe(struct perf *perf, const struct uprobe *uprobe, const struct cpu_ring *ring)
{
    const struct proc_path path = proc_fd_path(getpid(), "fd", uprobe->fd);
    struct perf_event_attr attributes = attributes_beside(perf, perf_type_named("uprobe"));
    attributes.inherit = attributes.inherit_thread = false;
    attributes.uprobe_path = (uintptr_t)path.text;
    attributes.probe_offset = uprobe->offset;
    return add_event(perf, &attributes, (struct perf_target){.tid = -1, .cgroup_fd = -1}, ring,
                     &(struct perf_tracepoint){.tag = uprobe->tag});
}

bool perf_add_uprobe(struct perf *perf, unsigned tag, int fd, uint64_t offset)
{
    const struct uprobe uprobe = {.tag = tag, .fd = copy_fd(fd), .offset = offset};
    if (uprobe.fd < 0)
        return false;
    vec_push(&perf->uprobes, uprobe);
    perf->uprobe_tags |= 1U << tag;
    vec_each (ring, &perf->rings.cpus)
        if (!add_uprobe(perf, &uprobe, ring))
            return false;
    return true;
}

/* On one CPU's ring, or with NULL on all. */
static bool attach_target(struct perf *perf, struct perf_target target, const struct cpu_ring *only)
{
    vec_each (ring, &perf->rings.cpus)
        if ((!only || ring == only) && !add_events(perf, target, ring))
            return false;
    return true;
}

/*
 * A thread that starts before its parent is attached inherits nothing, so the list is read until it
 * holds nothing new. One that did inherit is then attached twice, which repeats its records.
 * Returns an errno, or 0.
 */
static int attach_threads(struct perf *perf, pid_t pid, const struct cpu_ring *only)
{
    AUTO_MAP struct map tried = {0};
    AUTO_VEC pid_list tids = {0};
    bool has_any = false;
    int reason = ESRCH;
    for (size_t round = 0, before = SIZE_MAX;
         reason == ESRCH && round < LISTING_ROUNDS && before != tried.count; round++) {
        before = tried.count;
        if (!proc_list_threads(pid, &tids) && is_shortage(errno))
            reason = errno;
        for (size_t i = 0; reason == ESRCH && i < tids.count; i++) {
            if (map_put(&tried, (uint64_t)tids.items[i])->number++)
                continue;
            if (attach_target(perf, (struct perf_target){.tid = tids.items[i]}, only))
                has_any = true;
            else
                reason = errno;
        }
    }
    perf_fds_make_room(&perf->fds);
    return has_any && reason == ESRCH ? 0 : reason;
}

bool perf_attach(struct perf *perf, const struct process_label *process, struct error *error)
{
    if (!open_rings(perf, process, error))
        return false;
    const int reason = attach_threads(perf, process->id.pid, NULL);
    return !reason || perf_fail(reason, process, error);
}

static struct perf_target whole_cpu(const struct perf *perf)
{
    return (struct perf_target){.tid = -1, .cgroup_fd = perf->cgroup_fd};
}

bool perf_attach_all(struct perf *perf, const char *cgroup, struct error *error)
{
    perf->attributes.inherit = perf->attributes.inherit_thread = false;
    /* Some CPUs refuse this for their own counters. */
    perf->attributes.exclude_idle = perf->attributes.type == PERF_TYPE_SOFTWARE;
    if (!perf_open_cgroup(cgroup, &perf->cgroup_fd, error) || !open_rings(perf, NULL, error))
        return false;
    if (!attach_target(perf, whole_cpu(perf), NULL))
        return perf_fail(errno, NULL, error);
    perf_fds_make_room(&perf->fds);
    return true;
}

static struct cpu_ring *find_ring(const struct perf *perf, int cpu)
{
    return vec_find(ring, &perf->rings.cpus, ring->cpu == cpu);
}

bool perf_has_new_cpus(struct perf *perf)
{
    cpu_list *cpus = &perf->new_cpus;
    AUTO_MAP struct map online = {0};
    size_t kept = 0;
    if (!perf->rings.cpus.count || !cpu_list_online(cpus))
        return false;
    vec_each (cpu, cpus) {
        const struct cpu_ring *ring = find_ring(perf, *cpu);
        map_put(&online, (uint64_t)*cpu);
        if (!ring || ring->is_offline)
            cpus->items[kept++] = *cpu;
    }
    vec_each (ring, &perf->rings.cpus)
        ring->is_offline = !map_find(&online, (uint64_t)ring->cpu);
    cpus->count = kept;
    return kept;
}

/* When a CPU goes offline, the events on threads outlast that, and those on the CPU do not. */
static bool attach_cpu(struct perf *perf, int cpu, const pid_list *pids)
{
    const bool is_first_time = !find_ring(perf, cpu);
    if (is_first_time && !perf_rings_add(&perf->rings, cpu))
        return false;
    const struct cpu_ring *ring = find_ring(perf, cpu);
    bool is_whole = perf->attributes.inherit || attach_target(perf, whole_cpu(perf), ring);
    for (size_t i = 0; perf->attributes.inherit && is_first_time && i < pids->count; i++) {
        const int reason = attach_threads(perf, pids->items[i], ring);
        is_whole &= !reason || reason == ESRCH;
    }
    vec_each (uprobe, &perf->uprobes)
        is_whole &= add_uprobe(perf, uprobe, ring);
    if (perf->copier)
        perf_copier_add_ring(perf->copier, ring);
    return is_whole;
}

const char *perf_attach_new_cpus(struct perf *perf, const pid_list *pids)
{
    bool is_whole = true;
    vec_each (cpu, &perf->new_cpus)
        is_whole &= attach_cpu(perf, *cpu, pids);
    if (perf->are_tracepoints_on)
        perf_enable_tracepoints(perf);
    return is_whole
               ? "a CPU came online during the run; its first quarter of a second may be missing"
               : "a CPU came online during the run, and could not be given perf events; what "
                 "ran on it is missing";
}

/* A holder's table lacks the program, so its threads are left to perf_add_copying_counter(). */
static bool attach_copier(void *copier, struct perf_fd event)
{
    if (event.flags & IS_COUNTER)
        perf_copier_attach(copier, event.fd);
    return true;
}

/* One event of a tracepoint serves all. It is on our own thread, so that it outlasts the targets'.
 */
static void attach_copier_to_tracepoint(struct perf *perf, const struct perf_tracepoint *tracepoint)
{
    struct perf_event_attr attributes = {.size = sizeof attributes,
                                         .type = PERF_TYPE_TRACEPOINT,
                                         .config = tracepoint->id,
                                         .disabled = true};
    AUTO_CLOSE int fd = perf_open(&attributes, (struct perf_target){.cpu = -1}, false);
    if (fd >= 0 && perf_copier_attach(perf->copier, fd))
        perf_fds_add(&perf->fds, (struct perf_fd){.fd = take_fd(&fd)});
}

static void open_copier(struct perf *perf)
{
    perf->has_tried_copier = true;
    if (!(perf->copier = perf_copier_open(perf->tracepoints.count)))
        return;
    vec_each (ring, &perf->rings.cpus)
        perf_copier_add_ring(perf->copier, ring);
    vec_each (tracepoint, &perf->tracepoints)
        attach_copier_to_tracepoint(perf, tracepoint);
    if (!perf->tracepoints.count)
        perf_fds_visit(&perf->fds, attach_copier, perf->copier);
}

bool perf_add_copy_plan(struct perf *perf, pid_t pid, const struct copy_plan *plan)
{
    if (!perf->has_tried_copier)
        open_copier(perf);
    return perf->copier &&
           perf_copier_add_plan(perf->copier, pid, plan,
                                perf->tracepoints.count && perf->attributes.inherit);
}

static bool add_extra_event(struct perf *perf, struct perf_event_attr *attributes, pid_t tid)
{
    attributes->inherit = attributes->inherit_thread = false;
    if (++perf->extra_events % EXTRAS_BETWEEN_SWEEPS == 0)
        perf_close_ended(perf);
    return !vec_any(ring, &perf->rings.cpus,
                    !add_event(perf, attributes, (struct perf_target){.tid = tid}, ring, NULL));
}

void perf_add_copying_counter(struct perf *perf, pid_t tid)
{
    struct perf_event_attr attributes = attributes_beside(perf, perf->attributes.type);
    attributes.config = perf->attributes.config;
    attributes.sample_stack_user = perf->attributes.sample_stack_user;
    attributes.exclude_callchain_kernel = perf->attributes.exclude_callchain_kernel;
    if (perf->attributes.inherit)
        add_extra_event(perf, &attributes, tid);
}

bool perf_has_switches(const struct perf *perf)
{
    return perf->attributes.context_switch;
}

bool perf_add_switches(struct perf *perf, pid_t tid)
{
    struct perf_event_attr attributes = attributes_beside(perf, PERF_TYPE_SOFTWARE);
    attributes.config = PERF_COUNT_SW_DUMMY;
    attributes.context_switch = true;
    return add_extra_event(perf, &attributes, tid);
}

static bool add_to_totals(void *context, struct perf_fd event)
{
    struct perf_totals *totals = context;
    uint64_t words[2] = {0};
    if (read(event.fd, words, sizeof words) > 0) {
        totals->counted += event.flags & IS_COUNTER ? words[0] : 0;
        totals->lost += words[1];
    }
    return true;
}

static bool keep_if_live(void *totals, struct perf_fd event)
{
    struct pollfd state = {.fd = event.fd};
    if (poll(&state, 1, 0) <= 0 || !(state.revents & POLLHUP))
        return true;
    add_to_totals(totals, event);
    return false;
}

void perf_close_ended(struct perf *perf)
{
    perf_fds_visit(&perf->fds, keep_if_live, &perf->closed);
}

void perf_close(struct perf *perf)
{
    if (!perf)
        return;
    perf_fds_close(&perf->fds);
    perf_copier_close(perf->copier);
    perf_rings_close(&perf->rings);
    close_fd(&perf->cgroup_fd);
    vec_each (uprobe, &perf->uprobes)
        close_fd(&uprobe->fd);
    vec_free(&perf->uprobes);
    vec_free(&perf->new_cpus);
    vec_free(&perf->tracepoints);
    map_free(&perf->tags);
    map_free(&perf->event_ids);
    free(perf);
}

bool perf_samples_kernel(const struct perf *perf)
{
    return !perf->attributes.exclude_kernel;
}

struct perf_totals perf_read_totals(struct perf *perf)
{
    struct perf_totals totals = perf->closed;
    perf_fds_visit(&perf->fds, add_to_totals, &totals);
    totals.lost = MAX(totals.lost, perf->reported_lost);
    totals.unreported = totals.lost - perf->reported_lost;
    return totals;
}
