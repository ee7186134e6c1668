#include "libcore/collect/perf_count.h"

#include <errno.h>
#include <unistd.h>

#include "libcore/collect/procfs.h"

void perf_count_close(struct perf_count *count)
{
    vec_each (fd, &count->fds)
        close_fd(fd);
    vec_free(&count->fds);
}

static bool add_event(struct perf_count *count, struct perf_place place, bool awaits_exec)
{
    struct perf_event_attr attributes = perf_attributes_of(count->counter);
    attributes.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
    attributes.inherit = place.tid >= 0;
    attributes.disabled = attributes.enable_on_exec = awaits_exec;
    const int fd = perf_open(&attributes, place, !count->counter->is_in_kernel);
    if (fd < 0)
        return errno == ESRCH || errno == ENODEV;
    count->omits_kernel |= attributes.exclude_kernel;
    return vec_push(&count->fds, fd);
}

/* The list is read once and beforehand, since a thread that had inherited would count twice. */
bool perf_count_process(struct perf_count *count, const struct process_label *process,
                        bool awaits_exec, struct error *error)
{
    const size_t before = count->fds.count;
    pid_list tids = {0};
    bool succeeded = true;
    proc_list_threads(process->id.pid, &tids);
    for (size_t i = 0; succeeded && i < tids.count; i++)
        succeeded = add_event(count, (struct perf_place){tids.items[i], -1}, awaits_exec);
    const int reason = succeeded ? ESRCH : errno;
    vec_free(&tids);
    return (succeeded && count->fds.count > before) || perf_fail(reason, process, error);
}

bool perf_count_all(struct perf_count *count, const char *cgroup, struct error *error)
{
    AUTO_CLOSE int directory = -1;
    if (!perf_open_cgroup(cgroup, &directory, error))
        return false;
    for (int cpu = 0; cpu < perf_cpu_count(); cpu++)
        if (!add_event(count, (struct perf_place){-1, cpu, directory}, false))
            return perf_fail(errno, NULL, error);
    return true;
}

/* A software event never waits for a turn, whatever its times say; for a cgroup they may differ. */
struct counter_reading perf_count_read(const struct perf_count *count)
{
    struct {
        uint64_t count, enabled_ns, running_ns;
    } part, all = {0};
    vec_each (fd, &count->fds) {
        if (read(*fd, &part, sizeof part) != sizeof part)
            continue;
        if (!counter_is_hardware(count->counter))
            part.running_ns = part.enabled_ns;
        if (part.running_ns && part.running_ns < part.enabled_ns)
            part.count =
                (uint64_t)((double)part.count * (double)part.enabled_ns / (double)part.running_ns);
        all.count += part.count;
        all.enabled_ns += part.enabled_ns;
        all.running_ns += part.running_ns;
    }
    const double share =
        all.running_ns < all.enabled_ns ? (double)all.running_ns / (double)all.enabled_ns : 1;
    if (share == 0)
        return (struct counter_reading){count->counter, "got no turn on a counter"};
    return (struct counter_reading){count->counter, NULL, all.count, share};
}
