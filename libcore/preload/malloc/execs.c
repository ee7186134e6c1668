/*
 * A program that our library does not get into says nothing. So each exec and spawn is announced,
 * and leaks can name that program and the cause. All of this may run in the child of a vfork.
 */

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libcore/preload/malloc/preload.h"

static struct {
    typeof(execve) *execve, *execvpe;
    typeof(fexecve) *fexecve;
    typeof(execveat) *execveat;
    typeof(posix_spawn) *spawn, *spawnp;
    typeof(system) *system;
    typeof(popen) *popen;
} real;

/* Beforehand, since dlsym may not be called in the child of a vfork. */
void execs_start(void)
{
    if (FETCH(real.popen))
        return;
    real.execve = dlsym(RTLD_NEXT, "execve");
    real.execvpe = dlsym(RTLD_NEXT, "execvpe");
    real.fexecve = dlsym(RTLD_NEXT, "fexecve");
    real.execveat = dlsym(RTLD_NEXT, "execveat");
    real.spawn = dlsym(RTLD_NEXT, "posix_spawn");
    real.spawnp = dlsym(RTLD_NEXT, "posix_spawnp");
    real.system = dlsym(RTLD_NEXT, "system");
    PUBLISH(real.popen, dlsym(RTLD_NEXT, "popen"));
}

/* `name` ends with its "=". Not getenv, which some programs replace. */
static const char *find_variable(char *const *variables, const char *name)
{
    for (; variables && *variables; variables++)
        if (strncmp(*variables, name, strlen(name)) == 0)
            return *variables + strlen(name);
    return NULL;
}

static bool keeps_library(char *const *variables)
{
    return find_variable(variables, ALLOC_LOG_VARIABLE "=") &&
           strstr(find_variable(variables, "LD_PRELOAD=") ?: "", ALLOC_LOG_LIBRARY);
}

static bool search_path(const char *name, char path[static ALLOC_LOG_PATH_SIZE])
{
    for (const char *rest = find_variable(environ, "PATH=") ?: "/bin:/usr/bin";; rest++) {
        const int length = (int)strcspn(rest, ":");
        if (snprintf(path, ALLOC_LOG_PATH_SIZE, "%.*s%s%s", length, rest, length ? "/" : "", name) <
                ALLOC_LOG_PATH_SIZE &&
            syscall(SYS_faccessat, AT_FDCWD, path, X_OK) == 0)
            return true;
        if (!*(rest += length))
            return false;
    }
}

struct program {
    int directory; /* that a relative name starts from; with an empty name, the file itself */
    const char *name;
    bool is_searched; /* in PATH, unless it has a slash */
    char *const *variables;
};

/* Its absolute path, or only its name if that is too long. */
static void locate(struct program program, char path[static ALLOC_LOG_PATH_SIZE])
{
    char found[ALLOC_LOG_PATH_SIZE], link[32] = "/proc/self/cwd";
    const char *name = program.name;
    if (program.is_searched && !strchr(name, '/') && search_path(name, found))
        name = found;
    if (program.directory != AT_FDCWD)
        snprintf(link, sizeof link, "/proc/self/fd/%d", program.directory);
    const long length =
        *name == '/' ? 0 : syscall(SYS_readlinkat, AT_FDCWD, link, path, ALLOC_LOG_PATH_SIZE - 1);
    if (length < 0 || snprintf(path + length, (size_t)(ALLOC_LOG_PATH_SIZE - length), "%s%s",
                               length && *name ? "/" : "", name) >= ALLOC_LOG_PATH_SIZE - length)
        snprintf(path, ALLOC_LOG_PATH_SIZE, "%.*s", NAME_MAX, basename(name));
}

static void announce(enum alloc_log_reason reason, pid_t child, struct program program)
{
    const int saved_errno = errno;
    execs_start();
    if (settings.flags & ALLOC_LOG_TELLS_OF_PROCESSES && program.name) {
        struct alloc_log_message message = {.password = settings.password,
                                            .reason = reason,
                                            .address = (uint64_t)child,
                                            .block = keeps_library(program.variables)};
        locate(program, message.program);
        alarm_tell_tool(&message);
    }
    errno = saved_errno;
}

void execs_announce_start(void)
{
    const char *path = pointer_to(getauxval(AT_EXECFN));
    announce(ALLOC_LOG_STARTED, 0, (struct program){AT_FDCWD, path ?: "", .variables = environ});
}

/* An exec returns only if it has failed. */
static int retract(int result)
{
    alarm_tell_of_process(ALLOC_LOG_EXEC_FAILED, 0, 0);
    return result;
}

static int execute(struct program program, char *const *argv)
{
    announce(ALLOC_LOG_EXECUTES, 0, program);
    return retract(
        (program.is_searched ? real.execvpe : real.execve)(program.name, argv, program.variables));
}

EXPORTED int execve(const char *path, char *const argv[], char *const envp[])
{
    return execute((struct program){AT_FDCWD, path, .variables = envp}, argv);
}

EXPORTED int execv(const char *path, char *const argv[])
{
    return execute((struct program){AT_FDCWD, path, .variables = environ}, argv);
}

EXPORTED int execvpe(const char *file, char *const argv[], char *const envp[])
{
    return execute((struct program){AT_FDCWD, file, .is_searched = true, .variables = envp}, argv);
}

EXPORTED int execvp(const char *file, char *const argv[])
{
    return execute((struct program){AT_FDCWD, file, .is_searched = true, .variables = environ},
                   argv);
}

EXPORTED int fexecve(int fd, char *const argv[], char *const envp[])
{
    announce(ALLOC_LOG_EXECUTES, 0, (struct program){fd, "", .variables = envp});
    return retract(real.fexecve(fd, argv, envp));
}

EXPORTED int execveat(int fd, const char *path, char *const argv[], char *const envp[], int flags)
{
    announce(ALLOC_LOG_EXECUTES, 0, (struct program){fd, path, .variables = envp});
    return retract(real.execveat(fd, path, argv, envp, flags));
}

static int execute_list(struct program program, const char *first, va_list rest,
                        bool ends_with_variables)
{
    size_t count = 1;
    va_list counted;
    va_copy(counted, rest);
    while (va_arg(counted, char *))
        count++;
    va_end(counted);
    /* A vfork's child may not allocate. */
    char **argv = __builtin_alloca((count + 1) * sizeof *argv);
    argv[0] = (char *)first;
    for (size_t i = 1; i <= count; i++)
        argv[i] = va_arg(rest, char *);
    program.variables = ends_with_variables ? va_arg(rest, char **) : environ;
    return execute(program, argv);
}

#define DEFINE_EXECL(function, searches, ends_with_variables)                                      \
    EXPORTED int function(const char *path, const char *arg, ...)                                  \
    {                                                                                              \
        va_list rest;                                                                              \
        va_start(rest, arg);                                                                       \
        const int result =                                                                         \
            execute_list((struct program){AT_FDCWD, path, .is_searched = (searches)}, arg, rest,   \
                         ends_with_variables);                                                     \
        va_end(rest);                                                                              \
        return result;                                                                             \
    }

DEFINE_EXECL(execl, false, false)
DEFINE_EXECL(execlp, true, false)
DEFINE_EXECL(execle, false, true)

static int spawn(pid_t *pid, struct program program, const posix_spawn_file_actions_t *actions,
                 const posix_spawnattr_t *attributes, char *const *argv)
{
    pid_t own_pid;
    pid = pid ?: &own_pid;
    execs_start();
    const int failure = (program.is_searched ? real.spawnp : real.spawn)(
        pid, program.name, actions, attributes, argv, program.variables);
    if (!failure)
        announce(ALLOC_LOG_SPAWNED, *pid, program);
    return failure;
}

EXPORTED int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                         const posix_spawnattr_t *attributes, char *const argv[],
                         char *const envp[])
{
    return spawn(pid, (struct program){AT_FDCWD, path, .variables = envp}, actions, attributes,
                 argv);
}

EXPORTED int posix_spawnp(pid_t *pid, const char *file, const posix_spawn_file_actions_t *actions,
                          const posix_spawnattr_t *attributes, char *const argv[],
                          char *const envp[])
{
    return spawn(pid, (struct program){AT_FDCWD, file, .is_searched = true, .variables = envp},
                 actions, attributes, argv);
}

/* libc spawns and reaps this shell by itself, so its pid is unknown. */
static void announce_shell(void)
{
    execs_start();
    if (!keeps_library(environ))
        announce(ALLOC_LOG_SPAWNED, 0, (struct program){AT_FDCWD, "/bin/sh", .variables = environ});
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
