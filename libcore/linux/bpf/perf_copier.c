#include "libcore/linux/bpf/perf_copier.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/ioctl.h>
#include <time.h>

#include "libcore/linux/bpf/copy_plans.h"
#include "libcore/linux/perf/open.h"
#include "libcore/linux/perf/record.h"

/* The compiled program, which the build embeds. */
extern const unsigned char copier_bpf_object[];
extern const size_t copier_bpf_object_size;

struct perf_copier {
    struct skeleton programs;
    int program_fd;
};

struct perf_copier *perf_copier_open(bool is_for_tracepoints)
{
    const char *const names[] = {"on_sample", "on_tracepoint"};
    if (!bpf_programs_are_allowed(&(struct error){0}))
        return NULL;
    struct perf_copier *copier = alloc_zeroed(1, sizeof *copier);
    struct skeleton *programs = &copier->programs;
    if (skeleton_open(programs, copier_bpf_object, copier_bpf_object_size) &&
        !bpf_program__set_autoload(skeleton_program(programs, names[!is_for_tracepoints]), false) &&
        skeleton_load(programs, (struct map_setup[]){copy_plans_setup(true), {0}})) {
        copier->program_fd = bpf_program__fd(skeleton_program(programs, names[is_for_tracepoints]));
        return copier;
    }
    perf_copier_close(copier);
    return NULL;
}

void perf_copier_close(struct perf_copier *copier)
{
    if (copier)
        skeleton_close(&copier->programs);
    free(copier);
}

/* The map keeps the event for as long as we keep the map. */
bool perf_copier_add_ring(struct perf_copier *copier, const struct cpu_ring *ring)
{
    struct perf_event_attr attributes = {.size = sizeof attributes,
                                         .type = PERF_TYPE_SOFTWARE,
                                         .config = PERF_COUNT_SW_BPF_OUTPUT,
                                         .sample_period = 1,
                                         .sample_type = PERF_RECORD_IDENTITY | PERF_SAMPLE_RAW,
                                         .sample_id_all = true,
                                         .use_clockid = true,
                                         .clockid = CLOCK_MONOTONIC};
    AUTO_CLOSE int fd = perf_open(
        &attributes, (struct perf_target){.tid = -1, .cpu = ring->cpu, .cgroup_fd = -1}, false);
    return fd >= 0 && !ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) &&
           !bpf_map_update_elem(skeleton_map(&copier->programs, "outputs"), &ring->cpu, &fd,
                                BPF_ANY);
}

bool perf_copier_attach(const struct perf_copier *copier, int event_fd)
{
    return !ioctl(event_fd, PERF_EVENT_IOC_SET_BPF, copier->program_fd);
}

bool perf_copier_add_plan(const struct perf_copier *copier, pid_t pid, const struct copy_plan *plan,
                          bool needs_perf_events)
{
    return copy_plans_add(&copier->programs, pid, plan, needs_perf_events);
}
