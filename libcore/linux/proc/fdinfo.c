#include "libcore/linux/proc/fdinfo.h"

#include "libcore/base/parse.h"
#include "libcore/base/text.h"
#include "libcore/linux/proc/procfs.h"

bool fdinfo_read(struct fdinfo *info, pid_t tid, int fd)
{
    const bool was_read =
        proc_read(proc_fd_path(tid, "fdinfo", fd).text, info->text, sizeof info->text);
    const char *flags = strstr(info->text, "flags:");
    info->flags = flags ? (int)strtoul(flags + strlen("flags:"), NULL, 8) : 0;
    info->position = info->inode = 0;
    proc_field(info->text, "pos:", &info->position);
    proc_field(info->text, "ino:", &info->inode);
    return was_read;
}

/* Each has a line like "tfd: 5 events: 19 data: 55d0c0a012a0 ...". */
bool fdinfo_read_epoll(pid_t tid, int fd, epoll_targets *targets)
{
    AUTO_BUFFER struct buffer text = {0};
    if (!proc_read_all(proc_fd_path(tid, "fdinfo", fd).text, &text))
        return false;
    for (const char *next = buffer_text(&text); (next = strstr(next, "\ntfd:"));) {
        uint64_t watched, events, data;
        next += strlen("\ntfd:");
        if (!scan_unsigned(&next, &watched) || !(next = text_after(next, " events:")) ||
            !scan_hex(&next, &events) || !(next = text_after(next, " data:")) ||
            !scan_hex(&next, &data))
            return false;
        vec_push(targets,
                 (struct epoll_target){.fd = (int)watched, .events = events, .data = data});
    }
    return true;
}
