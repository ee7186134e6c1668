#include "libcore/collect/target.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/base/parse.h"
#include "libcore/base/text.h"
#include "libcore/base/worker.h"
#include "libcore/collect/procfs.h"

enum { KERNEL_NAME_LENGTH = 15, MAX_MATCHES = 1024, MAX_LISTED = 8 };
#define OPEN_PATIENCE_NS SECOND_NS
#define SEARCH_PATIENCE_NS (10 * SECOND_NS)

void targets_close(struct target_list *targets)
{
    vec_each (target, &targets->items) {
        close_fd(&target->pidfd);
        close_fd(&target->gate);
    }
    vec_free(&targets->items);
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

bool process_fail_read(const struct process_label *process, const char *what,
                       const struct read_result *result, struct error *error)
{
    const pid_t pid = process->id.pid;
    if (result->blocked)
        return fail(error, ERROR_BLOCKED,
                    "cannot read %s of process %d (%s): its %s is held and not released; "
                    "ptop shows what it waits in",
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

struct inspection {
    struct process_id id;
    struct task_stat stat;
    struct error error;
};

static bool check_proc_is_ours(struct error *error)
{
    char self[16];
    int64_t pid;
    return (proc_read_link("/proc/self", self, sizeof self) &&
            parse_integer(self, getpid(), getpid(), &pid)) ||
           fail(error, ERROR_FAILED,
                "/proc is missing or belongs to another PID namespace; mount one for this");
}

static bool check_process(struct process_id id, struct task_stat *stat, struct error *error)
{
    const pid_t pid = id.pid;
    char status[1024];
    uint64_t group = 0;
    if (!check_proc_is_ours(error))
        return false;
    if (!proc_read_stat(pid, pid, stat)) {
        if (kill(pid, 0) < 0 && errno == EPERM)
            return fail(error, ERROR_DENIED, "process %d is hidden from you; run with sudo", pid);
        return fail(error, ERROR_GONE, "no process has pid %d; ptop lists those that run", pid);
    }
    if (id.start_ticks && id.start_ticks != stat->id.start_ticks)
        return fail(error, ERROR_GONE, "process %d has gone, and another has its pid", pid);
    if (stat->is_kernel_thread)
        return fail(error, ERROR_FAILED,
                    "%d (%s) is a kernel thread, without memory or calls of its own; "
                    "choose a program",
                    pid, stat->name);
    if (proc_read(proc_path(pid, 0, "status").text, status, sizeof status) &&
        proc_field(status, "Tgid:", &group) && (pid_t)group != pid)
        return fail(error, ERROR_FAILED, "%d is a thread; give its process, %d", pid, (pid_t)group);
    if (!proc_live_thread(pid))
        return fail(error, ERROR_GONE,
                    "process %d (%s) is a zombie: it has exited, and waits for its parent, %d", pid,
                    stat->name, stat->ppid);
    return true;
}

static void inspect(void *data)
{
    struct inspection *inspection = data;
    check_process(inspection->id, &inspection->stat, &inspection->error);
}

bool targets_open(struct target_list *targets, struct process_id id, struct error *error)
{
    vec_each (target, &targets->items)
        if (target->process.id.pid == id.pid)
            return true;
    if (id.pid == getpid())
        return fail(error, ERROR_FAILED, "process %d is this tool itself; choose another", id.pid);

    /* The pidfd comes first, so that it cannot be of a later process than the one inspected. */
    AUTO_CLOSE int pidfd = (int)syscall(SYS_pidfd_open, id.pid, 0);
    const int pidfd_errno = errno;
    struct inspection inspection = {.id = id};
    if (!worker_call(inspect, &inspection, sizeof inspection, OPEN_PATIENCE_NS))
        return fail(error, ERROR_BLOCKED,
                    "/proc does not answer for process %d; ptop shows what it waits in", id.pid);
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

enum likeness { UNLIKE, PARTLY_ALIKE, EQUAL };

struct search {
    char name[NAME_MAX + 1];
    enum likeness best;
    size_t count; /* of the best; it may be more than are kept */
    struct process_label matches[MAX_MATCHES];
};

/* The kernel keeps 15 bytes of a name, and a program may rename itself, so its file counts too. */
static enum likeness likeness_of(const struct task_stat *stat, const char *wanted)
{
    char program[PATH_MAX];
    if (strcmp(stat->name, wanted) == 0)
        return EQUAL;
    proc_read_link(proc_path(stat->id.pid, 0, "exe").text, program, sizeof program);
    if (strcmp(text_base_name(program), wanted) == 0)
        return EQUAL;
    const bool starts_it =
        strlen(stat->name) == KERNEL_NAME_LENGTH && text_after(wanted, stat->name);
    return starts_it || strstr(stat->name, wanted) || strstr(text_base_name(program), wanted)
               ? PARTLY_ALIKE
               : UNLIKE;
}

static void search_by_name(void *data)
{
    struct search *search = data;
    pid_list pids = {0};
    proc_list("/proc", &pids);
    vec_each (pid, &pids) {
        struct task_stat stat;
        if (*pid == getpid() || !proc_read_stat(*pid, *pid, &stat) || stat.is_kernel_thread ||
            (task_is_dead(&stat) && stat.threads <= 1))
            continue;
        const enum likeness likeness = likeness_of(&stat, search->name);
        if (likeness == UNLIKE || likeness < search->best)
            continue;
        search->count = likeness > search->best ? 1 : search->count + 1;
        search->best = likeness;
        if (search->count <= MAX_MATCHES) {
            struct process_label *match = &search->matches[search->count - 1];
            match->id = stat.id;
            text_copy(match->name, sizeof match->name, stat.name);
        }
    }
    vec_free(&pids);
}

static bool fail_ambiguous(const struct search *search, struct error *error)
{
    AUTO_BUFFER struct buffer list = {0};
    for (size_t i = 0; i < MIN(search->count, MAX_LISTED); i++)
        buffer_printf(&list, "%s%d (%s)", i ? ", " : "", search->matches[i].id.pid,
                      search->matches[i].name);
    return fail(error, ERROR_AMBIGUOUS, "'%s' matches %zu processes: %s%s; give a pid",
                search->name, search->count, buffer_text(&list),
                search->count > MAX_LISTED ? " and more" : "");
}

static bool find_by_name(struct target_list *targets, const char *name, bool several,
                         struct error *error)
{
    AUTO_FREE struct search *search = alloc_zeroed(1, sizeof *search);
    text_copy(search->name, sizeof search->name, name);
    if (!worker_call(search_by_name, search, sizeof *search, SEARCH_PATIENCE_NS))
        return fail(error, ERROR_BLOCKED, "/proc does not answer a search by name; give a pid");
    if (search->count > (several ? MAX_MATCHES : 1))
        return fail_ambiguous(search, error);

    bool found = false;
    for (size_t i = 0; i < search->count; i++) {
        if (targets_open(targets, search->matches[i].id, error))
            found = true;
        else if (error->kind != ERROR_GONE)
            return false;
    }
    return found || fail(error, ERROR_GONE, "no process is called '%s'; ptop lists those that run",
                         search->name);
}

bool targets_find(struct target_list *targets, const char *pid_or_name, bool several,
                  struct error *error)
{
    int64_t pid;
    if (pid_or_name[strspn(pid_or_name, "0123456789")])
        return find_by_name(targets, pid_or_name, several, error);
    if (!parse_integer(pid_or_name, 1, INT32_MAX, &pid))
        return fail(error, ERROR_USAGE, "'%s' is not a pid; give a pid or a process's name",
                    pid_or_name);
    return targets_open(targets, (struct process_id){.pid = (pid_t)pid}, error);
}
