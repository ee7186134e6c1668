#include "libcore/process/jit_map.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/linux/proc/procfs.h"

#define MAX_COPIED_BYTES (UINT64_C(1) << 30)

/* Anyone can make a file in /tmp, and an earlier process of that pid may have left one. */
static bool is_trustworthy(int fd, const struct jit_search *search)
{
    struct stat status;
    const int64_t booted_ns = clock_read_ns(CLOCK_REALTIME) - clock_read_ns(CLOCK_BOOTTIME);
    const int64_t started_ns =
        booted_ns + (int64_t)search->start_ticks * (SECOND_NS / sysconf(_SC_CLK_TCK));
    return fstat(fd, &status) == 0 && (status.st_uid == search->owner || status.st_uid == 0) &&
           status.st_mtime + 1 >= started_ns / SECOND_NS;
}

static void begin_search(struct process_id process, struct jit_search *search)
{
    struct task_stat task = {.id = process};
    struct stat status;
    if (stat(proc_path(process.pid, 0, "").text, &status) < 0 ||
        (!process.start_ticks && !proc_read_stat(process.pid, process.pid, &task)))
        return;
    *search = (struct jit_search){.inner_pid = proc_innermost_id(process.pid, process.pid),
                                  .owner = status.st_uid,
                                  .start_ticks = task.id.start_ticks};
}

int jit_map_open(struct reader *reader, struct process_id process, struct jit_search *search)
{
    if (search->is_found)
        return -1;
    if (!search->inner_pid)
        begin_search(process, search);
    /* Once it has gone we cannot get into its root, and ours is the same only if the pids are. */
    const pid_t tid = proc_live_thread(process.pid);
    if (!search->inner_pid || (!tid && search->inner_pid != process.pid))
        return -1;
    char path[128];
    snprintf(path, sizeof path, "%s/tmp/perf-%d.map", tid ? proc_path(tid, 0, "root").text : "",
             search->inner_pid);
    AUTO_CLOSE int fd = reader_open(reader, path, 0, MAX_COPIED_BYTES, &(struct read_result){0});
    search->is_found = fd >= 0 && is_trustworthy(fd, search);
    return search->is_found ? take_fd(&fd) : -1;
}
