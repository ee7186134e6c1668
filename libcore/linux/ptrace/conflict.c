#include "libcore/linux/ptrace/conflict.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <unistd.h>

#include "libcore/base/text.h"
#include "libcore/linux/proc/procfs.h"
#include "libcore/linux/ptrace/privileged_exec.h"

static bool find_privileged_exec(struct stopper *stopper, const struct stop *stop,
                                 struct conflict *conflict)
{
    AUTO_BUFFER struct buffer path = {0};
    if (!exec_would_lose_privilege(stopper, stop->tid, &stop->call, &path))
        return false;
    snprintf(conflict->reason, sizeof conflict->reason,
             "ptrace could take away the privileges of %.180s",
             path.size ? buffer_text(&path) : "its next program");
    return true;
}

/* A thread can have only one tracer. LeakSanitizer starts its own with CLONE_UNTRACED. */
static bool find_other_tracer(const struct call *call, struct conflict *conflict)
{
    const uint64_t request = call->arguments[0];
    if (call_is(call, "ptrace") && (request == PTRACE_ATTACH || request == PTRACE_SEIZE))
        conflict->tid = (pid_t)call->arguments[1];
    else if (!(call_is(call, "ptrace") ? request == PTRACE_TRACEME
                                       : call_is(call, "clone") && request & CLONE_UNTRACED))
        return false;
    conflict->is_for_tracer = true;
    text_copy(conflict->reason, sizeof conflict->reason, "another tracer is about to attach to it");
    return true;
}

/* Without its memory and its descriptors, a call that is cut short could not be finished. */
static bool has_become_unreadable(const struct stop *stop, struct conflict *conflict)
{
    if (!call_is_among(&stop->call, " prctl execve execveat setuid setgid setreuid setregid"
                                    " setresuid setresgid setfsuid setfsgid ") ||
        access(proc_path(stop->tid, 0, "fd").text, R_OK) == 0 || errno != EACCES)
        return false;
    text_copy(conflict->reason, sizeof conflict->reason, "it no longer lets its owner read it");
    return true;
}

bool conflict_find(struct stopper *stopper, const struct stop *stop, struct conflict *conflict)
{
    conflict->tid = stop->tid;
    conflict->is_for_tracer = false;
    if (stop->kind == STOP_CALL_EXIT)
        return has_become_unreadable(stop, conflict);
    if (syscall_find(stop->call.id)->traits & CALL_EXECUTES)
        return find_privileged_exec(stopper, stop, conflict);
    return find_other_tracer(&stop->call, conflict);
}
