#include "libcore/record/counter.h"

#include <linux/perf_event.h>
#include <string.h>
#include <unistd.h>

#define SOFTWARE(name) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name
#define HARDWARE(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name

/* clang-format off */
#define EACH_COUNTER                                                                                  \
    ROW("cpu-time", "time on a CPU", SOFTWARE(CPU_CLOCK), COUNTS_NANOSECONDS)                         \
    ROW("page-faults", "page faults of any kind", SOFTWARE(PAGE_FAULTS))                              \
    ROW("major-faults", "page faults that had to read", SOFTWARE(PAGE_FAULTS_MAJ))                    \
    ROW("fault-bytes", "memory faulted in: a page for each fault", SOFTWARE(PAGE_FAULTS), COUNTS_PAGES) \
    ROW("context-switches", "a thread left its CPU", SOFTWARE(CONTEXT_SWITCHES), .is_in_kernel = true) \
    ROW("migrations", "a thread came to another CPU", SOFTWARE(CPU_MIGRATIONS), .is_in_kernel = true) \
    ROW("cycles", "the CPU's clock cycles", HARDWARE(CPU_CYCLES))                                     \
    ROW("instructions", "instructions completed", HARDWARE(INSTRUCTIONS))                             \
    ROW("stalled-cycles", "cycles spent waiting for data", HARDWARE(STALLED_CYCLES_BACKEND))          \
    ROW("cache-references", "accesses to the last cache", HARDWARE(CACHE_REFERENCES))                 \
    ROW("cache-misses", "those that missed it", HARDWARE(CACHE_MISSES))                               \
    ROW("memory-bytes", "memory traffic: a line for each miss", HARDWARE(CACHE_MISSES), COUNTS_CACHE_LINES) \
    ROW("branches", "branches completed", HARDWARE(BRANCH_INSTRUCTIONS))                              \
    ROW("branch-misses", "those that were mispredicted", HARDWARE(BRANCH_MISSES))
/* clang-format on */

#define ROW(...) {__VA_ARGS__},
const struct counter counters[] = {EACH_COUNTER};
#undef ROW

#define ROW(name, ...) " " name
const char counter_names[] = EACH_COUNTER;

const struct counter *counter_find(const char *name, struct error *error)
{
    for (size_t i = 0; i < COUNTER_COUNT; i++)
        if (strcmp(counters[i].name, name) == 0)
            return &counters[i];
    error_set(error, ERROR_USAGE, "there is no event '%s'; see prof list", name);
    return NULL;
}

bool counter_is_hardware(const struct counter *counter)
{
    return counter->type == PERF_TYPE_HARDWARE;
}

uint64_t counter_bytes(const struct counter *counter)
{
    enum { USUAL_LINE_SIZE = 64 };
    const long line_size = sysconf(_SC_LEVEL1_DCACHE_LINESIZE);
    if (counter->unit == COUNTS_CACHE_LINES)
        return line_size > 0 ? (uint64_t)line_size : USUAL_LINE_SIZE;
    return counter->unit == COUNTS_PAGES ? (uint64_t)getpagesize() : 0;
}
