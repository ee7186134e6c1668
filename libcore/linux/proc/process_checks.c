#include "libcore/linux/proc/process_checks.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "libcore/linux/proc/procfs.h"

bool pidfd_has_exited(int pidfd)
{
    return poll(&(struct pollfd){pidfd, POLLIN, 0}, 1, 0) > 0;
}

bool process_is_present(struct process_id id)
{
    struct task_stat stat;
    return proc_read_stat(id.pid, id.pid, &stat) && process_id_equal(stat.id, id);
}

bool process_fail_gone(const struct process_label *process, struct error *error)
{
    return fail(error, ERROR_GONE, "process %d (%s) has gone; ptop lists those that run",
                process->id.pid, process->name);
}

bool process_fail_zombie(const struct task_stat *stat, struct error *error)
{
    return fail(error, ERROR_GONE,
                "process %d (%s) is a zombie: it has exited, and its parent, %d, has not reaped it",
                stat->id.pid, stat->name, stat->ppid);
}

bool process_fail_read(const struct process_label *process, const char *what,
                       const struct read_result *result, struct error *error)
{
    const pid_t pid = process->id.pid;
    if (result->blocked)
        return fail(error, ERROR_BLOCKED,
                    "cannot read %s of process %d (%s): its %s is held and not released; "
                    "ptop --why says by whom",
                    what, pid, process->name, read_result_lock(result) ?: "address space's lock");
    if (result->error == EACCES || result->error == EPERM)
        return fail(error, ERROR_DENIED, "may not read %s of process %d (%s); %s", what, pid,
                    process->name,
                    geteuid() ? "run with sudo" : "root here lacks CAP_SYS_PTRACE, so grant that");
    if (result->error == ENOENT || result->error == ESRCH)
        return process_fail_gone(process, error);
    return fail(error, ERROR_FAILED, "cannot read %s of process %d (%s): %s", what, pid,
                process->name, strerror(result->error));
}
