/*
 * A library to preload, which stands in for the kernel of an Intel hybrid CPU. CPU 0 is a
 * performance core, whose PMU has type 4, and CPU 1 an efficiency core, type 8. Hardware events
 * count page faults, and the efficiency core has none for stalled cycles.
 *
 * An event that follows a thread is bound to its PMU's CPU. As on the real hardware, it is then
 * enabled whenever the thread runs, but counts only there.
 */
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { CORE_PMU = 4, ATOM_PMU = 8, ARGUMENTS = 6 };

long syscall(long number, ...)
{
    long (*const real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    long words[ARGUMENTS];
    va_list arguments;
    va_start(arguments, number);
    const struct perf_event_attr *given = va_arg(arguments, void *);
    for (int i = 1; i < ARGUMENTS; i++)
        words[i] = va_arg(arguments, long);
    va_end(arguments);
    if (number != SYS_perf_event_open || given->type != PERF_TYPE_HARDWARE)
        return real(number, given, words[1], words[2], words[3], words[4], words[5]);

    const unsigned long pmu = given->config >> 32 ?: CORE_PMU;
    const int cpu = (int)words[2] >= 0 ? (int)words[2] : pmu == ATOM_PMU;
    if ((pmu != CORE_PMU && pmu != ATOM_PMU) ||
        (cpu == 1 && (unsigned)given->config == PERF_COUNT_HW_STALLED_CYCLES_BACKEND)) {
        errno = ENOENT;
        return -1;
    }
    struct perf_event_attr attributes = *given;
    attributes.type = PERF_TYPE_SOFTWARE;
    attributes.config = PERF_COUNT_SW_PAGE_FAULTS;
    return real(number, &attributes, words[1], (long)cpu, words[3], words[4]);
}
