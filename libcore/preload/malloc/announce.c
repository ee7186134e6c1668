/*
 * A program that our library does not get into says nothing. So each exec and spawn is announced,
 * and leaks can name that program and the cause. All of this may run in the child of a vfork.
 */

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "libcore/preload/malloc/preload.h"

_Static_assert((int)ALLOC_LOG_PATH_SIZE == PROGRAM_PATH_SIZE, "a message holds a program's path");

static struct {
    typeof(system) *system;
    typeof(popen) *popen;
} real;

static void find_shell_functions(void)
{
    if (FETCH(real.popen))
        return;
    real.system = dlsym(RTLD_NEXT, "system");
    PUBLISH(real.popen, dlsym(RTLD_NEXT, "popen"));
}

static bool keeps_library(char *const *variables)
{
    return find_variable(variables, ALLOC_LOG_VARIABLE "=") &&
           strstr(find_variable(variables, "LD_PRELOAD=") ?: "", ALLOC_LOG_LIBRARY);
}

static void announce(enum alloc_log_reason reason, pid_t child, struct executable program)
{
    const int saved_errno = errno;
    if (settings.flags & ALLOC_LOG_TELLS_OF_PROCESSES && program.name) {
        struct alloc_log_message message = {.password = settings.password,
                                            .reason = reason,
                                            .address = (uint64_t)child,
                                            .block = keeps_library(program.variables)};
        program_locate(program, message.program);
        alarm_tell_tool(&message);
    }
    errno = saved_errno;
}

void announce_start(void)
{
    find_shell_functions();
    const char *path = pointer_to(getauxval(AT_EXECFN));
    announce(ALLOC_LOG_STARTED, 0, (struct executable){AT_FDCWD, path ?: "", .variables = environ});
}

static void announce_exec(struct executable program)
{
    announce(ALLOC_LOG_EXECUTES, 0, program);
}

static void announce_failure(void)
{
    alarm_tell_of_process(ALLOC_LOG_EXEC_FAILED, 0, 0);
}

static void announce_spawn(pid_t child, struct executable program)
{
    announce(ALLOC_LOG_SPAWNED, child, program);
}

const struct exec_listener exec_listener = {.library = ALLOC_LOG_LIBRARY,
                                            .will_execute = announce_exec,
                                            .has_failed = announce_failure,
                                            .has_spawned = announce_spawn};

/* libc spawns and reaps this shell by itself, so its pid is unknown. */
static void announce_shell(void)
{
    find_shell_functions();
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
