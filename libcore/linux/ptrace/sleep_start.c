#include "libcore/linux/ptrace/sleep_start.h"

#include <sched.h>

#include "libcore/base/parse.h"
#include "libcore/linux/proc/procfs.h"

/* By its CPU's own clock, which leaves out interrupts and stolen time. 0 if it is unknown. */
static int64_t read_last_run_ns(const char *path)
{
    char text[512];
    uint64_t milliseconds, nanoseconds;
    const char *cursor =
        proc_read(path, text, sizeof text) ? strstr(text, "\nse.exec_start") : NULL;
    if (!cursor || !(cursor = strchr(cursor, ':')) || !scan_char(&cursor, ':') ||
        !scan_unsigned(&cursor, &milliseconds) || !scan_char(&cursor, '.') ||
        !scan_unsigned(&cursor, &nanoseconds))
        return 0;
    return (int64_t)milliseconds * MILLISECOND_NS + (int64_t)nanoseconds;
}

/* Yielding brings our own entry up to date. */
static int64_t read_cpu_clock_ns(int cpu)
{
    cpu_set_t allowed, only;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    if (sched_getaffinity(0, sizeof allowed, &allowed) < 0 ||
        sched_setaffinity(0, sizeof only, &only) < 0)
        return 0;
    sched_yield();
    const int64_t now_ns = read_last_run_ns("/proc/thread-self/sched");
    sched_setaffinity(0, sizeof allowed, &allowed);
    return now_ns;
}

uint64_t sleep_count_read(pid_t tid)
{
    return proc_read_field(proc_path(tid, 0, "status").text, "voluntary_ctxt_switches:");
}

struct sleep_start sleep_start_read(pid_t pid, pid_t tid)
{
    struct sleep_start start = {.sleeps = sleep_count_read(tid)};
    struct task_stat stat;
    const int64_t then_ns = read_last_run_ns(proc_path(pid, tid, "sched").text);
    const int64_t now_ns =
        then_ns && proc_read_stat(pid, tid, &stat) ? read_cpu_clock_ns(stat.last_cpu) : 0;
    if (now_ns && now_ns >= then_ns)
        start.time_ns = clock_now_ns() - (now_ns - then_ns);
    return start;
}
