#include "libcore/process/control.h"

#include <errno.h>
#include <signal.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/base/parse.h"
#include "libcore/base/worker.h"
#include "libcore/linux/proc/memory_room.h"
#include "libcore/linux/proc/process_checks.h"
#include "libcore/linux/proc/procfs.h"

#define TIMEOUT_NS SECOND_NS

bool control_parse_signal(const char *text, int *number, struct error *error)
{
    int64_t value;
    const char *name = strncasecmp(text, "SIG", 3) == 0 ? text + 3 : text;
    if (parse_integer(text, 1, SIGRTMAX, &value)) {
        *number = (int)value;
        return true;
    }
    for (*number = 1; *number < SIGRTMIN; ++*number)
        if (sigabbrev_np(*number) && strcasecmp(name, sigabbrev_np(*number)) == 0)
            return true;
    return fail(error, ERROR_USAGE, "there is no signal '%s'; give one like TERM, KILL or 1", text);
}

static bool fail_by_errno(const struct process_label *process, const char *verb,
                          struct error *error)
{
    if (errno == ESRCH)
        return fail(error, ERROR_GONE, "process has gone: %d (%s); nothing was done",
                    process->id.pid, process->name);
    return fail(error, ERROR_DENIED, "cannot %s process %d (%s): %s%s", verb, process->id.pid,
                process->name, strerror(errno),
                errno == EPERM || errno == EACCES ? "; run with sudo" : "");
}

struct check {
    struct process_id id;
    bool present;
};

static void check_presence(void *data)
{
    struct check *check = data;
    check->present = process_is_present(check->id);
}

/* A pidfd is tied to one process, and it is ours if the start time is right after the opening. */
static int open_pidfd(const struct process_label *process)
{
    AUTO_CLOSE int pidfd = (int)syscall(SYS_pidfd_open, process->id.pid, 0);
    struct check check = {.id = process->id};
    if (pidfd < 0) {
        errno = errno == EINVAL || errno == ENOENT ? ESRCH : errno;
        return -1;
    }
    const bool answered = worker_call(check_presence, &check, sizeof check, TIMEOUT_NS);
    if (answered && check.present && !pidfd_has_exited(pidfd))
        return take_fd(&pidfd);
    errno = answered ? ESRCH : ETIMEDOUT;
    return -1;
}

bool control_signal(const struct process_label *process, int number, struct error *error)
{
    AUTO_CLOSE int pidfd = open_pidfd(process);
    return (pidfd >= 0 && syscall(SYS_pidfd_send_signal, pidfd, number, NULL, 0) == 0) ||
           fail_by_errno(process, "signal", error);
}

/* No call takes a pidfd for this, so each thread is confirmed to be the process's just before. */
bool control_renice(const struct process_label *process, int nice, struct error *error)
{
    const pid_t pid = process->id.pid;
    AUTO_CLOSE int pidfd = open_pidfd(process);
    if (pidfd < 0)
        return fail_by_errno(process, "renice", error);
    AUTO_VEC pid_list tids = {0};
    int reason = ESRCH;
    proc_list_threads(pid, &tids);
    for (size_t i = 0; i < tids.count && (reason == 0 || reason == ESRCH); i++) {
        if ((tgkill(pid, tids.items[i], 0) < 0 && errno == ESRCH) || pidfd_has_exited(pidfd))
            continue;
        if (setpriority(PRIO_PROCESS, (id_t)tids.items[i], nice) == 0)
            reason = 0;
        else if (errno != ESRCH)
            reason = errno;
    }
    errno = reason;
    return reason == 0 || fail_by_errno(process, "renice", error);
}

void control_protect_self(void)
{
    /* Not the lowest: if we are what has gone wrong, the kernel should still be able to end us. */
    oom_score_set("-900");

    /*
     * Under a limit, locking all future memory would make allocations fail. With the limit at 0,
     * the call succeeds only for a process that is exempt from it.
     */
    struct rlimit limit;
    if (getrlimit(RLIMIT_MEMLOCK, &limit) < 0 ||
        setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){0, limit.rlim_max}) < 0)
        return;
    mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT);
    setrlimit(RLIMIT_MEMLOCK, &limit);
}
