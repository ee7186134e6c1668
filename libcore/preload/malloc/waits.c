/*
 * A child that our library cannot get into, or that is killed, says nothing as it ends. Its parent
 * does, so that leaks can name the processes that it has not scanned.
 */

#include <dlfcn.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "libcore/preload/malloc/preload.h"

static pid_t (*real_wait4)(pid_t pid, int *status, int options, struct rusage *usage);
static int (*real_waitid)(idtype_t type, id_t id, siginfo_t *info, int options);

/* Beforehand, since dlsym may not be called in a handler of SIGCHLD. */
void waits_start(void)
{
    real_wait4 = dlsym(RTLD_NEXT, "wait4");
    real_waitid = dlsym(RTLD_NEXT, "waitid");
}

EXPORTED pid_t wait4(pid_t pid, int *status, int options, struct rusage *usage)
{
    int own_status;
    if (!real_wait4)
        waits_start();
    status = status ?: &own_status;
    const pid_t child = real_wait4(pid, status, options, usage);
    if (child > 0 && (WIFEXITED(*status) || WIFSIGNALED(*status)))
        alarm_tell_of_process(ALLOC_LOG_REAPED, child, WIFEXITED(*status) ? 0 : WTERMSIG(*status));
    return child;
}

EXPORTED pid_t wait3(int *status, int options, struct rusage *usage)
{
    return wait4(-1, status, options, usage);
}

EXPORTED pid_t waitpid(pid_t pid, int *status, int options)
{
    return wait4(pid, status, options, NULL);
}

EXPORTED pid_t wait(int *status)
{
    return wait4(-1, status, 0, NULL);
}

EXPORTED int waitid(idtype_t type, id_t id, siginfo_t *info, int options)
{
    if (!real_waitid)
        waits_start();
    const int result = real_waitid(type, id, info, options);
    if (result == 0 && info && info->si_pid && !(options & WNOWAIT) && info->si_code <= CLD_DUMPED)
        alarm_tell_of_process(ALLOC_LOG_REAPED, info->si_pid,
                              info->si_code == CLD_EXITED ? 0 : info->si_status);
    return result;
}
