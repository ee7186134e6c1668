#include "libcore/linux/perf/open.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libcore/base/shortage.h"
#include "libcore/linux/proc/process_checks.h"
#include "libcore/linux/proc/procfs.h"

struct perf_event_attr perf_attributes_of(const struct counter *counter)
{
    return (struct perf_event_attr){
        .size = sizeof(struct perf_event_attr), .type = counter->type, .config = counter->config};
}

int perf_open(struct perf_event_attr *attributes, struct perf_target target, bool may_adapt)
{
    const bool in_cgroup = target.tid < 0 && target.cgroup_fd >= 0;
    for (;;) {
        const long fd =
            syscall(SYS_perf_event_open, attributes, in_cgroup ? target.cgroup_fd : target.tid,
                    target.cpu, -1, PERF_FLAG_FD_CLOEXEC | (in_cgroup ? PERF_FLAG_PID_CGROUP : 0));
        if (fd >= 0 || !may_adapt)
            return (int)fd;
        if (errno == EINVAL && attributes->read_format & PERF_FORMAT_LOST) {
            attributes->read_format &= ~(uint64_t)PERF_FORMAT_LOST;
        } else if (errno == EINVAL && attributes->inherit_thread) {
            attributes->inherit_thread = false;
        } else if (errno == EACCES && !attributes->exclude_kernel) {
            attributes->exclude_kernel = attributes->exclude_callchain_kernel = true;
            /* They tell how many samples were withheld. */
            attributes->context_switch |= attributes->sample_period && !attributes->freq;
        } else {
            return -1;
        }
    }
}

bool perf_open_cgroup(const char *directory, int *fd, struct error *error)
{
    *fd = directory ? open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    return !directory || *fd >= 0 ||
           fail(error, ERROR_UNFIT, "cannot open %s: %s", directory, strerror(errno));
}

static bool is_paranoid(void)
{
    char text[16];
    return proc_read("/proc/sys/kernel/perf_event_paranoid", text, sizeof text) &&
           strtol(text, NULL, 10) > 2;
}

static bool is_denial(int reason)
{
    return reason == EACCES || reason == EPERM;
}

bool perf_fail(int reason, const struct process_label *process, struct error *error)
{
    if (process && reason == ESRCH)
        return process_fail_gone(process, error);
    if (process && is_denial(reason))
        return fail(error, ERROR_DENIED,
                    "perf events are denied for process %d (%s); run with sudo%s", process->id.pid,
                    process->name, is_paranoid() ? ", or set kernel.perf_event_paranoid to 2" : "");
    if (is_denial(reason))
        return fail(error, ERROR_DENIED,
                    "the whole system or a cgroup takes privilege; run with sudo, or give a "
                    "process or a command");
    if (reason == ENOBUFS)
        return fail(
            error, ERROR_DENIED,
            "too little lockable memory for perf's buffers; raise ulimit -l, or run with sudo");
    if (shortage_describe(reason, error))
        return false;
    if (!process && reason == ENOENT)
        return fail(error, ERROR_FAILED,
                    "that cgroup has no perf_event controller; give processes instead");
    return fail(error, ERROR_FAILED,
                "perf events are not available: %s; the kernel needs CONFIG_PERF_EVENTS",
                strerror(reason));
}

const char *counter_obstacle(const struct counter *counter)
{
    struct perf_event_attr attributes = perf_attributes_of(counter);
    attributes.disabled = true;
    AUTO_CLOSE int fd =
        perf_open(&attributes, (struct perf_target){.tid = 0, .cpu = -1}, !counter->is_in_kernel);
    if (fd >= 0)
        return NULL;
    if (is_denial(errno))
        return "takes privilege";
    if (is_shortage(errno))
        return errno == ENOMEM ? "needs more free memory" : "needs a free file descriptor";
    return counter_is_hardware(counter) ? "has no counter here" : "is not in this kernel";
}

bool counter_check(const struct counter *counter, struct error *error)
{
    const char *obstacle = counter == counters ? NULL : counter_obstacle(counter);
    if (obstacle && is_shortage(errno))
        return perf_fail(errno, NULL, error);
    return !obstacle || fail(error, ERROR_UNFIT, "the event %s %s; %s", counter->name, obstacle,
                             is_denial(errno) ? "run with sudo" : "prof list shows what there is");
}

uint32_t perf_type_named(const char *unit)
{
    char path[64], type[16];
    snprintf(path, sizeof path, "/sys/bus/event_source/devices/%s/type", unit);
    return proc_read(path, type, sizeof type) ? (uint32_t)strtoul(type, NULL, 10) : UINT32_MAX;
}

int perf_cpu_count(void)
{
    return (int)MAX(sysconf(_SC_NPROCESSORS_CONF), 1);
}
