#include "libcore/linux/perf/count.h"

#include <errno.h>
#include <unistd.h>

#include "libcore/base/shortage.h"
#include "libcore/linux/proc/procfs.h"

/* The flags of a perf_fd. */
enum { BEGINS_TARGET = 1 };

/* From Linux 5.13 on, the upper half of a hardware event's config names the PMU. */
enum { PMU_TYPE_SHIFT = 32 };

void perf_count_close(struct perf_count *count)
{
    perf_fds_close(&count->fds);
}

/*
 * On a hybrid CPU an event that follows a thread counts only on one kind of core, so it takes one
 * for each of `pmus`. For an event on a CPU the kernel finds the PMU by itself.
 */
static bool add_target(struct perf_count *count, struct perf_target target, const pmu_list *pmus,
                       bool awaits_exec)
{
    for (size_t i = 0; i < MAX(pmus->count, 1); i++) {
        struct perf_event_attr attributes = perf_attributes_of(count->counter);
        attributes.config |= pmus->count ? (uint64_t)pmus->items[i] << PMU_TYPE_SHIFT : 0;
        attributes.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
        attributes.inherit = target.tid >= 0;
        attributes.disabled = attributes.enable_on_exec = awaits_exec;
        const int fd = perf_open(&attributes, target, !count->counter->is_in_kernel);
        if (fd < 0 && (errno == ENOENT || errno == EINVAL) && counter_is_hardware(count->counter)) {
            count->obstacle = "is not counted by every kind of core";
            break;
        }
        if (fd < 0)
            return errno == ESRCH || errno == ENODEV;
        count->omits_kernel |= attributes.exclude_kernel;
        perf_fds_add(&count->fds, (struct perf_fd){.fd = fd, .flags = i ? 0 : BEGINS_TARGET});
    }
    count->targets++;
    return true;
}

/* The list is read once and beforehand, since a thread that had inherited would count twice. */
bool perf_count_process(struct perf_count *count, const struct process_label *process,
                        bool awaits_exec, struct error *error)
{
    const size_t before = count->targets;
    AUTO_VEC pid_list tids = {0};
    AUTO_VEC pmu_list pmus = {0};
    if (counter_is_hardware(count->counter))
        pmu_list_hybrid(&pmus);
    bool succeeded = proc_list_threads(process->id.pid, &tids) || !is_shortage(errno);
    for (size_t i = 0; succeeded && i < tids.count; i++)
        succeeded = add_target(count, (struct perf_target){.tid = tids.items[i], .cpu = -1}, &pmus,
                               awaits_exec);
    const int reason = succeeded ? ESRCH : errno;
    perf_fds_make_room(&count->fds);
    return (succeeded && count->targets > before) || perf_fail(reason, process, error);
}

bool perf_count_all(struct perf_count *count, const char *cgroup, struct error *error)
{
    AUTO_CLOSE int directory = -1;
    if (!perf_open_cgroup(cgroup, &directory, error))
        return false;
    for (int cpu = 0; cpu < perf_cpu_count(); cpu++)
        if (!add_target(count, (struct perf_target){.tid = -1, .cpu = cpu, .cgroup_fd = directory},
                        &(pmu_list){0}, false))
            return perf_fail(errno, NULL, error);
    perf_fds_make_room(&count->fds);
    return true;
}

/* As the kernel gives it. */
struct timed_count {
    uint64_t count, enabled_ns, running_ns;
};

struct count_sum {
    bool is_hardware;
    struct timed_count target, all;
};

/* A software event never waits for a turn, whatever its times say; for a cgroup they may differ. */
static void end_target(struct count_sum *sum)
{
    struct timed_count target = sum->target;
    target.running_ns =
        sum->is_hardware ? MIN(target.running_ns, target.enabled_ns) : target.enabled_ns;
    if (target.running_ns && target.running_ns < target.enabled_ns)
        target.count = (uint64_t)((double)target.count * (double)target.enabled_ns /
                                  (double)target.running_ns);
    sum->all.count += target.count;
    sum->all.enabled_ns += target.enabled_ns;
    sum->all.running_ns += target.running_ns;
    sum->target = (struct timed_count){0};
}

/*
 * A thread's events for the kinds of core are all enabled whenever it runs, and take turns. Only
 * the time in which none of them ran is missing.
 */
static bool add_to_sum(void *context, struct perf_fd event)
{
    struct count_sum *sum = context;
    struct timed_count part;
    if (event.flags & BEGINS_TARGET)
        end_target(sum);
    if (read(event.fd, &part, sizeof part) == sizeof part) {
        sum->target.count += part.count;
        sum->target.running_ns += part.running_ns;
        sum->target.enabled_ns =
            sum->target.enabled_ns ? MIN(sum->target.enabled_ns, part.enabled_ns) : part.enabled_ns;
    }
    return true;
}

struct counter_reading perf_count_read(struct perf_count *count)
{
    struct count_sum sum = {.is_hardware = counter_is_hardware(count->counter)};
    perf_fds_visit(&count->fds, add_to_sum, &sum);
    end_target(&sum);
    const double share =
        sum.all.enabled_ns ? (double)sum.all.running_ns / (double)sum.all.enabled_ns : 1;
    if (count->obstacle || share == 0)
        return (struct counter_reading){.counter = count->counter,
                                        .obstacle = count->obstacle ?: "got no turn on a counter"};
    return (struct counter_reading){
        .counter = count->counter, .count = sum.all.count, .share = share};
}
