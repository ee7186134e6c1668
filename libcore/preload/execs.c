/*
 * Our library is taken out of the environment of a program that cannot load it, so that the program
 * runs as it would have without us.
 */

#include "libcore/preload/execs.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

static struct {
    typeof(execve) *execve, *execvpe;
    typeof(fexecve) *fexecve;
    typeof(execveat) *execveat;
    typeof(posix_spawn) *spawn, *spawnp;
} real;

void execs_start(void)
{
    if (FETCH(real.spawnp))
        return;
    real.execve = dlsym(RTLD_NEXT, "execve");
    real.execvpe = dlsym(RTLD_NEXT, "execvpe");
    real.fexecve = dlsym(RTLD_NEXT, "fexecve");
    real.execveat = dlsym(RTLD_NEXT, "execveat");
    real.spawn = dlsym(RTLD_NEXT, "posix_spawn");
    PUBLISH(real.spawnp, dlsym(RTLD_NEXT, "posix_spawnp"));
}

/* A call of one of libc's functions, with what it takes beside the program. */
struct call {
    enum { CALL_EXECVE, CALL_FEXECVE, CALL_EXECVEAT, CALL_SPAWN } kind;
    char *const *argv;
    int flags;
    pid_t *pid;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
};

static int call_libc(const struct call *call, struct executable program, char *const *variables)
{
    execs_start();
    if (call->kind == CALL_SPAWN)
        return (program.is_searched ? real.spawnp : real.spawn)(
            call->pid, program.name, call->actions, call->attributes, call->argv, variables);
    if (call->kind == CALL_FEXECVE)
        return real.fexecve(program.directory, call->argv, variables);
    if (call->kind == CALL_EXECVEAT)
        return real.execveat(program.directory, program.name, call->argv, variables, call->flags);
    return (program.is_searched ? real.execvpe : real.execve)(program.name, call->argv, variables);
}

static const char preload_name[] = "LD_PRELOAD=";

static int perform(const struct call *call, struct executable program);

/* `list` is the value of LD_PRELOAD, and our library is its `length` bytes at `entry`. */
static int call_without_library(const struct call *call, struct executable program,
                                const char *list, const char *entry, size_t length)
{
    size_t count = 0, kept = 0;
    while (program.variables[count])
        count++;
    char **variables = __builtin_alloca((count + 1) * sizeof *variables);
    char *shorter = __builtin_alloca(sizeof preload_name + strlen(list));
    const char *rest = entry + length + (entry[length] != '\0');
    const size_t before = (size_t)(entry - list) - (entry > list && !*rest);
    stpcpy(mempcpy(stpcpy(shorter, preload_name), list, before), rest);
    for (size_t i = 0; i < count; i++) {
        if (program.variables[i] != list - strlen(preload_name))
            variables[kept++] = program.variables[i];
        else if (before || *rest)
            variables[kept++] = shorter;
    }
    variables[kept] = NULL;
    /* A tool that runs under itself has the library twice. */
    program.variables = variables;
    return perform(call, program);
}

static int perform(const struct call *call, struct executable program)
{
    const char *list = find_variable(program.variables, preload_name);
    for (const char *entry = program.name ? list : NULL; entry && *entry;) {
        const size_t length = strcspn(entry, ": ");
        char path[PROGRAM_PATH_SIZE] = "";
        memcpy(path, entry, MIN(length, sizeof path - 1));
        if (strcmp(basename(path), exec_listener.library) == 0 && program_rejects(program, path))
            return call_without_library(call, program, list, entry, length);
        entry += length + (entry[length] != '\0');
    }
    return call_libc(call, program, program.variables);
}

/* An exec returns only if it has failed. */
static int execute_by(const struct call *call, struct executable program)
{
    if (exec_listener.notify)
        exec_listener.notify(EXEC_BEGINS, 0, program);
    const int result = perform(call, program);
    if (exec_listener.notify)
        exec_listener.notify(EXEC_HAS_FAILED, 0, program);
    return result;
}

static int execute(struct executable program, char *const *argv)
{
    return execute_by(&(struct call){.kind = CALL_EXECVE, .argv = argv}, program);
}

EXPORTED int execve(const char *path, char *const argv[], char *const envp[])
{
    return execute((struct executable){AT_FDCWD, path, .variables = envp}, argv);
}

EXPORTED int execv(const char *path, char *const argv[])
{
    return execute((struct executable){AT_FDCWD, path, .variables = environ}, argv);
}

EXPORTED int execvpe(const char *file, char *const argv[], char *const envp[])
{
    return execute((struct executable){AT_FDCWD, file, .is_searched = true, .variables = envp},
                   argv);
}

EXPORTED int execvp(const char *file, char *const argv[])
{
    return execute((struct executable){AT_FDCWD, file, .is_searched = true, .variables = environ},
                   argv);
}

EXPORTED int fexecve(int fd, char *const argv[], char *const envp[])
{
    return execute_by(&(struct call){.kind = CALL_FEXECVE, .argv = argv},
                      (struct executable){fd, "", .variables = envp});
}

EXPORTED int execveat(int fd, const char *path, char *const argv[], char *const envp[], int flags)
{
    return execute_by(&(struct call){.kind = CALL_EXECVEAT, .argv = argv, .flags = flags},
                      (struct executable){fd, path, .variables = envp});
}

static int execute_list(struct executable program, const char *first, va_list rest,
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
            execute_list((struct executable){AT_FDCWD, path, .is_searched = (searches)}, arg,      \
                         rest, ends_with_variables);                                               \
        va_end(rest);                                                                              \
        return result;                                                                             \
    }

DEFINE_EXECL(execl, false, false)
DEFINE_EXECL(execlp, true, false)
DEFINE_EXECL(execle, false, true)

static int spawn(pid_t *pid, struct executable program, const posix_spawn_file_actions_t *actions,
                 const posix_spawnattr_t *attributes, char *const *argv)
{
    pid_t own_pid;
    pid = pid ?: &own_pid;
    const struct call call = {
        .kind = CALL_SPAWN, .argv = argv, .pid = pid, .actions = actions, .attributes = attributes};
    const int failure = perform(&call, program);
    if (!failure && exec_listener.notify)
        exec_listener.notify(EXEC_HAS_SPAWNED, *pid, program);
    return failure;
}

EXPORTED int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                         const posix_spawnattr_t *attributes, char *const argv[],
                         char *const envp[])
{
    return spawn(pid, (struct executable){AT_FDCWD, path, .variables = envp}, actions, attributes,
                 argv);
}

EXPORTED int posix_spawnp(pid_t *pid, const char *file, const posix_spawn_file_actions_t *actions,
                          const posix_spawnattr_t *attributes, char *const argv[],
                          char *const envp[])
{
    return spawn(pid, (struct executable){AT_FDCWD, file, .is_searched = true, .variables = envp},
                 actions, attributes, argv);
}
