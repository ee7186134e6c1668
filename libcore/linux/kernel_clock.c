#include "libcore/linux/kernel_clock.h"

#include "libcore/linux/proc/procfs.h"

bool kernel_clock_is_ours(struct error *error)
{
    char text[128];
    if (!proc_read("/proc/self/timens_offsets", text, sizeof text))
        return true;
    const char *line = strstr(text, "monotonic") ?: "";
    return strcspn(line, "123456789") >= strcspn(line, "\n") ||
           fail(error, ERROR_DENIED,
                "this time namespace shifts the clock of the kernel's events; run outside it");
}
