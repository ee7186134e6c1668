#include "libcore/process/process_info.h"

#include <stdio.h>
#include <sys/utsname.h>

#include "libcore/base/text.h"
#include "libcore/linux/proc/maps.h"
#include "libcore/linux/proc/procfs.h"

static void read_machine(struct process_info *info)
{
    static const char label[] = "PRETTY_NAME=";
    struct utsname kernel;
    char text[4096];
    if (uname(&kernel) == 0)
        snprintf(info->kernel, sizeof info->kernel, "%s %s %s", kernel.sysname, kernel.release,
                 kernel.machine);
    if (!proc_read("/etc/os-release", text, sizeof text))
        proc_read("/usr/lib/os-release", text, sizeof text);
    const char *name = strstr(text, label);
    if (!name)
        return;
    name += strlen(label);
    name += strspn(name, "\"'");
    text_copy(info->distribution, MIN(strcspn(name, "\"\n") + 1, sizeof info->distribution), name);
}

void process_info_read_memory(struct process_info *info, pid_t tid)
{
    AUTO_BUFFER struct buffer status = {0};
    uint64_t size, resident, peak, anonymous, shared = 0, swapped = 0;
    proc_read_all(proc_path(tid, 0, "status").text, &status);
    const char *text = buffer_text(&status);
    if (!proc_field(text, "VmSize:", &size) || !proc_field(text, "VmRSS:", &resident) ||
        !proc_field(text, "VmHWM:", &peak) || !proc_field(text, "RssAnon:", &anonymous))
        return;
    proc_field(text, "RssShmem:", &shared);
    proc_field(text, "VmSwap:", &swapped);
    info->virtual_bytes = size * 1024;
    info->resident_bytes = resident * 1024;
    info->peak_bytes = peak * 1024;
    info->swapped_bytes = swapped * 1024;
    info->footprint_bytes = (anonymous + shared + swapped) * 1024;
}

void process_info_read(struct process_info *info, pid_t tid)
{
    char program[sizeof info->program];
    if (!*info->kernel)
        read_machine(info);
    if (proc_read_link(proc_path(tid, 0, "exe").text, program, sizeof program)) {
        maps_strip_if_deleted(tid, proc_path(tid, 0, "exe").text, program);
        text_copy(info->program, sizeof info->program, program);
    }
    process_info_read_memory(info, tid);
}
