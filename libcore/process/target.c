#include "libcore/process/target.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/base/shortage.h"
#include "libcore/base/text.h"
#include "libcore/base/worker.h"
#include "libcore/linux/proc/procfs.h"
#include "libcore/process/lookup.h"

#define OPEN_TIMEOUT_NS SECOND_NS

void targets_close(struct target_list *targets)
{
    vec_each (target, &targets->items) {
        close_fd(&target->pidfd);
        close_fd(&target->gate);
    }
    vec_free(&targets->items);
}

struct inspection {
    struct process_id id;
    struct task_stat stat;
    struct error error;
};

static bool check_process(struct process_id id, struct task_stat *stat, struct error *error)
{
    const pid_t pid = id.pid;
    if (!proc_read_stat(pid, pid, stat))
        return fail(error, ERROR_GONE, "process %d has gone; ptop lists those that run", pid);
    if (id.start_ticks && id.start_ticks != stat->id.start_ticks)
        return fail(error, ERROR_GONE, "process %d has gone, and another has its pid", pid);
    if (stat->is_kernel_thread)
        return fail(error, ERROR_FAILED,
                    "%d (%s) is a kernel thread, without memory or calls of its own; "
                    "choose a program",
                    pid, stat->name);
    return proc_live_thread(pid) || process_fail_zombie(stat, error);
}

static void inspect(void *data)
{
    struct inspection *inspection = data;
    check_process(inspection->id, &inspection->stat, &inspection->error);
}

bool targets_open(struct target_list *targets, struct process_id id, struct error *error)
{
    if (vec_any(target, &targets->items, target->process.id.pid == id.pid))
        return true;
    if (id.pid == getpid())
        return fail(error, ERROR_FAILED, "process %d is this tool itself; choose another", id.pid);

    /* The pidfd comes first, so that it cannot be of a later process than the one inspected. */
    AUTO_CLOSE int pidfd = shortage_check((int)syscall(SYS_pidfd_open, id.pid, 0));
    const int pidfd_errno = errno;
    struct inspection inspection = {.id = id};
    if (!worker_call(inspect, &inspection, sizeof inspection, OPEN_TIMEOUT_NS))
        return fail(error, ERROR_BLOCKED, "/proc does not answer for process %d; try ptop --why",
                    id.pid);
    if (inspection.error.kind) {
        *error = inspection.error;
        return false;
    }
    if (pidfd < 0)
        return fail(error, pidfd_errno == ESRCH ? ERROR_GONE : ERROR_FAILED,
                    "cannot open process %d: %s", id.pid, strerror(pidfd_errno));

    struct target target = {.process.id = inspection.stat.id, .pidfd = take_fd(&pidfd), .gate = -1};
    text_copy(target.process.name, sizeof target.process.name, inspection.stat.name);
    vec_push(&targets->items, target);
    return true;
}

bool targets_open_all(struct target_list *targets, const struct process_labels *processes,
                      struct error *error)
{
    bool opened = false;
    vec_each (process, &processes->items) {
        if (targets_open(targets, process->id, error))
            opened = true;
        else if (error->kind != ERROR_GONE)
            return false;
    }
    return opened;
}

bool targets_find(struct target_list *targets, const char *pid_or_name, struct error *error)
{
    CLEANUP(process_labels_free) struct process_labels found = {0};
    return processes_find(&found, pid_or_name, false, error) &&
           targets_open_all(targets, &found, error);
}
