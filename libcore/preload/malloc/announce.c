/*
 * Tells leaks of the command's processes. A program that our library does not get into says
 * nothing, and nor does a child that is killed. So each exec and spawn is announced beforehand, and
 * a parent tells of each child that it reaps. All of this may run in the child of a vfork.
 */

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "libcore/preload/malloc/preload.h"

_Static_assert((int)ALLOC_LOG_PATH_SIZE == PROGRAM_PATH_SIZE, "a message holds a program's path");

static struct {
    typeof(system) *system;
    typeof(popen) *popen;
    typeof(wait4) *wait4;
    typeof(waitid) *waitid;
} real;

/* It first runs at the start, since dlsym may not be called in a handler of SIGCHLD. */
static void find_real_functions(void)
{
    if (FETCH(real.popen))
        return;
    real.system = dlsym(RTLD_NEXT, "system");
    real.wait4 = dlsym(RTLD_NEXT, "wait4");
    real.waitid = dlsym(RTLD_NEXT, "waitid");
    PUBLISH(real.popen, dlsym(RTLD_NEXT, "popen"));
}

static bool keeps_library(char *const *variables)
{
    return find_variable(variables, ALLOC_LOG_VARIABLE "=") &&
           strstr(find_variable(variables, "LD_PRELOAD=") ?: "", ALLOC_LOG_LIBRARY);
}

void announce_process(enum alloc_log_reason reason, pid_t child, int signal)
{
    const int saved_errno = errno;
    if (settings.flags & ALLOC_LOG_REPORTS_PROCESSES)
        message_send(&(struct alloc_log_message){
            .reason = reason, .address = (uint64_t)child, .block = (uint64_t)signal});
    errno = saved_errno;
}

static void announce(enum alloc_log_reason reason, pid_t child, struct executable program)
{
    const int saved_errno = errno;
    if (settings.flags & ALLOC_LOG_REPORTS_PROCESSES && program.name) {
        struct alloc_log_message message = {.reason = reason,
                                            .address = (uint64_t)child,
                                            .block = keeps_library(program.variables)};
        program_locate(program, message.program);
        message_send(&message);
    }
    errno = saved_errno;
}

void announce_start(void)
{
    find_real_functions();
    const char *path = pointer_to(getauxval(AT_EXECFN));
    announce(ALLOC_LOG_STARTED, 0, (struct executable){AT_FDCWD, path ?: "", .variables = environ});
}

static void announce_exec(enum exec_step step, pid_t child, struct executable program)
{
    if (step == EXEC_HAS_FAILED)
        announce_process(ALLOC_LOG_EXEC_FAILED, 0, 0);
    else
        announce(step == EXEC_BEGINS ? ALLOC_LOG_EXECUTES : ALLOC_LOG_SPAWNED, child, program);
}

const struct exec_listener exec_listener = {.library = ALLOC_LOG_LIBRARY, .notify = announce_exec};

/* libc spawns and reaps this shell by itself, so its pid is unknown. */
static void announce_shell(void)
{
    find_real_functions();
    if (!keeps_library(environ))
        announce(ALLOC_LOG_SPAWNED, 0,
                 (struct executable){AT_FDCWD, "/bin/sh", .variables = environ});
}

EXPORTED int system(const char *command)
{
    announce_shell();
    return real.system(command);
}

EXPORTED FILE *popen(const char *command, const char *modes)
{
    announce_shell();
    return real.popen(command, modes);
}

EXPORTED pid_t wait4(pid_t pid, int *status, int options, struct rusage *usage)
{
    int own_status;
    find_real_functions();
    status = status ?: &own_status;
    const pid_t child = real.wait4(pid, status, options, usage);
    if (child > 0 && (WIFEXITED(*status) || WIFSIGNALED(*status)))
        announce_process(ALLOC_LOG_REAPED, child, WIFEXITED(*status) ? 0 : WTERMSIG(*status));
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
    find_real_functions();
    const int result = real.waitid(type, id, info, options);
    if (result == 0 && info && info->si_pid && !(options & WNOWAIT) && info->si_code <= CLD_DUMPED)
        announce_process(ALLOC_LOG_REAPED, info->si_pid,
                         info->si_code == CLD_EXITED ? 0 : info->si_status);
    return result;
}
