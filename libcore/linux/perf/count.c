#include "libcore/linux/perf/count.h"

#include <errno.h>
#include <unistd.h>

#include "libcore/base/shortage.h"
#include "libcore/linux/proc/procfs.h"

/* The flags of a perf_fd. */
enum { BEGINS_PLACE = 1 };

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
static bool add_place(struct perf_count *count, struct perf_place place, const pmu_list *pmus,
                      bool awaits_exec)
{
    for (size_t i = 0; i < MAX(pmus->count, 1); i++) {
        struct perf_event_attr attributes = perf_attributes_of(count->counter);
        attributes.config |= pmus->count ? (uint64_t)pmus->items[i] << PMU_TYPE_SHIFT : 0;
        attributes.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
        attributes.inherit = place.tid >= 0;
        attributes.disabled = attributes.enable_on_exec = awaits_exec;
        const int fd = perf_open(&attributes, place, !count->counter->is_in_kernel);
        if (fd < 0 && (errno == ENOENT || errno == EINVAL) && counter_is_hardware(count->counter)) {
            count->obstacle = "is not counted by every kind of core";
            break;
        }
        if (fd < 0)
            return errno == ESRCH || errno == ENODEV;
        count->omits_kernel |= attributes.exclude_kernel;
        perf_fds_add(&count->fds, (struct perf_fd){.fd = fd, .flags = i ? 0 : BEGINS_PLACE});
    }
    count->places++;
    return true;
}

/* The list is read once and beforehand, since a thread that had inherited would count twice. */
bool perf_count_process(struct perf_count *count, const struct process_label *process,
                        bool awaits_exec, struct error *error)
{
    const size_t before = count->places;
    AUTO_VEC pid_list tids = {0};
    AUTO_VEC pmu_list pmus = {0};
    if (counter_is_hardware(count->counter))
        pmu_list_hybrid(&pmus);
    bool succeeded = proc_list_threads(process->id.pid, &tids) || !is_shortage(errno);
    for (size_t i = 0; succeeded && i < tids.count; i++)
        succeeded = add_place(count, (struct perf_place){.tid = tids.items[i], .cpu = -1}, &pmus,
                              awaits_exec);
    const int reason = succeeded ? ESRCH : errno;
    perf_fds_make_room(&count->fds);
    return (succeeded && count->places > before) || perf_fail(reason, process, error);
}

bool perf_count_all(struct perf_count *count, const char *cgroup, struct error *error)
{
    AUTO_CLOSE int directory = -1;
    if (!perf_open_cgroup(cgroup, &directory, error))
        return false;
    for (int cpu = 0; cpu < perf_cpu_count(); cpu++)
        if (!add_place(count, (struct perf_place){.tid = -1, .cpu = cpu, .cgroup_fd = directory},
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
    struct timed_count place, all;
};

/* A software event never waits for a turn, whatever its times say; for a cgroup they may differ. */
static void end_place(struct count_sum *sum)
{
    struct timed_count place = sum->place;
    place.running_ns =
        sum->is_hardware ? MIN(place.running_ns, place.enabled_ns) : place.enabled_ns;
    if (place.running_ns && place.running_ns < place.enabled_ns)
        place.count =
            (uint64_t)((double)place.count * (double)place.enabled_ns / (double)place.running_ns);
    sum->all.count += place.count;
    sum->all.enabled_ns += place.enabled_ns;
    sum->all.running_ns += place.running_ns;
    sum->place = (struct timed_count){0};
}

/*
 * A thread's events for the kinds of core are all enabled whenever it runs, and take turns. Only
 * the time in which none of them ran is missing.
 */
static bool add_to_sum(void *context, struct perf_fd event)
{
    struct count_sum *sum = context;
    struct timed_count part;
    if (event.flags & BEGINS_PLACE)
        end_place(sum);
    if (read(event.fd, &part, sizeof part) == sizeof part) {
        sum->place.count += part.count;
        sum->place.running_ns += part.running_ns;
        sum->place.enabled_ns =
            sum->place.enabled_ns ? MIN(sum->place.enabled_ns, part.enabled_ns) : part.enabled_ns;
    }
    return true;
}

struct counter_reading perf_count_read(struct perf_count *count)
{
    struct count_sum sum = {.is_hardware = counter_is_hardware(count->counter)};
    perf_fds_visit(&count->fds, add_to_sum, &sum);
    end_place(&sum);
    const double share =
        sum.all.enabled_ns ? (double)sum.all.running_ns / (double)sum.all.enabled_ns : 1;
    if (count->obstacle || share == 0)
        return (struct counter_reading){.counter = count->counter,
                                        .obstacle = count->obstacle ?: "got no turn on a counter"};
    return (struct counter_reading){
        .counter = count->counter, .count = sum.all.count, .share = share};
}
