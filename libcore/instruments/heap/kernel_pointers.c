/* The words that a process has left with the kernel, as far as /proc shows them. */

#include "libcore/base/parse.h"
#include "libcore/instruments/heap/scan.h"
#include "libcore/linux/proc/procfs.h"
#include "libcore/process/descriptor_list.h"

/* Each timer has a line like "signal: 14/000055d0c0a012a0". */
static void add_timers(pid_t tid, kernel_pointer_list *pointers)
{
    AUTO_BUFFER struct buffer text = {0};
    uint64_t value;
    if (!proc_read_all(proc_path(tid, 0, "timers").text, &text))
        return;
    for (const char *next = buffer_text(&text); (next = strchr(next, '/'));)
        if (scan_char(&next, '/') && scan_hex(&next, &value))
            vec_push(pointers, (struct kernel_pointer){.value = value, .epoll_fd = -1});
}

void kernel_pointers_read(pid_t tid, kernel_pointer_list *pointers)
{
    AUTO_DESCRIPTOR_LIST descriptor_list list = {0};
    descriptor_list_read(&list, tid, SIZE_MAX);
    vec_each (file, &list) {
        AUTO_VEC epoll_targets targets = {0};
        if (file->type == DESCRIPTOR_EPOLL)
            fdinfo_read_epoll(tid, file->fd, &targets);
        vec_each (target, &targets)
            vec_push(pointers,
                     (struct kernel_pointer){.value = target->data, .epoll_fd = file->fd});
    }
    add_timers(tid, pointers);
}
