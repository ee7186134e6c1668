#include "libcore/linux/perf/cpus.h"

#include <errno.h>
#include <glob.h>
#include <sched.h>

#include "libcore/base/parse.h"
#include "libcore/base/shortage.h"
#include "libcore/base/text.h"
#include "libcore/linux/perf/open.h"
#include "libcore/linux/proc/procfs.h"

enum { MAX_CPUS = 8192 }; /* the most that Linux can be built for */

bool cpu_list_parse(const char *text, cpu_list *cpus)
{
    uint64_t next = 0, first, last;
    do {
        if (!scan_unsigned(&text, &first) || first < next)
            return false;
        last = first;
        if ((scan_char(&text, '-') && !scan_unsigned(&text, &last)) || last < first ||
            last >= MAX_CPUS)
            return false;
        for (next = first; next <= last; next++)
            vec_push(cpus, (int)next);
    } while (scan_char(&text, ','));
    return !*text || *text == '\n';
}

/* In a container lxcfs may number its CPUs from 0, so those that we may run on count too. */
bool cpu_list_online(cpu_list *cpus)
{
    AUTO_BUFFER struct buffer text = {0};
    cpu_set_t set[MAX_CPUS / CPU_SETSIZE] = {0};
    const bool is_read = proc_read_all("/sys/devices/system/cpu/online", &text);
    if (!is_read && is_shortage(errno))
        return false;
    cpus->count = 0;
    if (!is_read || !cpu_list_parse(buffer_text(&text), cpus))
        for (int cpu = 0; cpu < perf_cpu_count(); cpu++)
            vec_push(cpus, cpu);
    sched_getaffinity(0, sizeof set, set);
    vec_each (cpu, cpus)
        CPU_SET_S((size_t)*cpu, sizeof set, set);
    cpus->count = 0;
    for (size_t cpu = 0; cpu < MAX_CPUS; cpu++)
        if (CPU_ISSET_S(cpu, sizeof set, set))
            vec_push(cpus, (int)cpu);
    return true;
}

/* Only a core's PMU has a file "cpus"; those of caches and memory controllers have "cpumask". */
void pmu_list_hybrid(pmu_list *types)
{
    glob_t found = {0};
    glob("/sys/bus/event_source/devices/*/cpus", 0, NULL, &found);
    for (size_t i = 0; found.gl_pathc > 1 && i < found.gl_pathc; i++) {
        char *path = found.gl_pathv[i], cpus[8];
        const bool is_online = proc_read(path, cpus, sizeof cpus) && *cpus && *cpus != '\n';
        *strrchr(path, '/') = '\0';
        if (is_online)
            vec_push(types, perf_type_named(text_base_name(path)));
    }
    globfree(&found);
}
