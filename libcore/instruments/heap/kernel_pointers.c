#include "libcore/instruments/heap/kernel_pointers.h"

#include "libcore/base/parse.h"
#include "libcore/linux/proc/procfs.h"

/* Each hexadecimal number that follows the label in a file. */
static void read_values(const char *path, const char *label, int epoll_fd,
                        kernel_pointer_list *pointers)
{
    AUTO_BUFFER struct buffer text = {0};
    uint64_t value;
    if (!proc_read_all(path, &text))
        return;
    for (const char *next = buffer_text(&text); (next = strstr(next, label));) {
        next += strlen(label);
        if (scan_hex(&next, &value))
            vec_push(pointers, (struct kernel_pointer){.value = value, .epoll_fd = epoll_fd});
    }
}

void kernel_pointers_read(pid_t tid, kernel_pointer_list *pointers)
{
    pid_list descriptors = {0};
    char link[32];
    proc_list(proc_path(tid, 0, "fd").text, &descriptors);
    vec_each (fd, &descriptors)
        if (proc_read_link(proc_fd_path(tid, "fd", *fd).text, link, sizeof link) &&
            strcmp(link, "anon_inode:[eventpoll]") == 0)
            read_values(proc_fd_path(tid, "fdinfo", *fd).text, " data:", *fd, pointers);
    vec_free(&descriptors);
    /* "signal: 14/000055d0c0a012a0" */
    read_values(proc_path(tid, 0, "timers").text, "/", -1, pointers);
}
