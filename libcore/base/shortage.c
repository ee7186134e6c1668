#include "libcore/base/shortage.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { KIB = 1024, EXIT_TRIES = 500, EXIT_STEP_US = 1000 };

static struct error first;
static bool is_claimed, is_noted;
static _Thread_local struct shortage_scope *innermost;

/* Not error_set(), which asks this module. */
static PRINTF(2) bool fail_with_shortage(struct error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    error->kind = ERROR_SHORTAGE;
    vsnprintf(error->text, sizeof error->text, format, arguments);
    va_end(arguments);
    return false;
}

static unsigned long long limit_of(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

static bool fail_for_memory(const char *subject, struct error *error)
{
    const unsigned long long space = limit_of(RLIMIT_AS), data = limit_of(RLIMIT_DATA);
    if (space == RLIM_INFINITY && data == RLIM_INFINITY)
        return fail_with_shortage(
            error, "%s ran out of memory; free some, or raise its cgroup's limit", subject);
    return fail_with_shortage(error, "%s ran out of memory; raise ulimit -%c, which is %llu",
                              subject, space <= data ? 'v' : 'd', MIN(space, data) / KIB);
}

bool is_shortage(int reason)
{
    return reason == EMFILE || reason == ENFILE || reason == ENOMEM;
}

bool shortage_describe(int reason, struct error *error)
{
    if (reason == EMFILE)
        fail_with_shortage(error,
                           "this tool ran out of file descriptors; raise ulimit -n, which is %llu",
                           limit_of(RLIMIT_NOFILE));
    else if (reason == ENFILE)
        fail_with_shortage(error, "the system ran out of file descriptors; raise fs.file-max");
    else if (reason == ENOMEM)
        fail_for_memory("this tool", error);
    return is_shortage(reason);
}

void shortage_enter(struct shortage_scope *scope)
{
    *scope = (struct shortage_scope){.outer = innermost};
    innermost = scope;
}

void shortage_leave(struct shortage_scope *scope)
{
    innermost = scope->outer;
}

static void note(const struct error *error, int reason)
{
    if (innermost && !innermost->error.kind) {
        innermost->error = *error;
        innermost->reason = reason;
    }
    if (!__atomic_test_and_set(&is_claimed, __ATOMIC_ACQUIRE)) {
        first = *error;
        __atomic_store_n(&is_noted, true, __ATOMIC_RELEASE);
    }
}

void shortage_note_error(const struct error *error)
{
    if (error->kind == ERROR_SHORTAGE)
        note(error, 0);
}

void shortage_note(int reason)
{
    struct error error;
    if (shortage_describe(reason, &error))
        note(&error, reason);
}

void shortage_clear(void)
{
    if (__atomic_exchange_n(&is_noted, false, __ATOMIC_ACQUIRE))
        __atomic_clear(&is_claimed, __ATOMIC_RELEASE);
}

int shortage_check(int result)
{
    if (result < 0)
        shortage_note(errno);
    return result;
}

/* While another thread is still copying its text, there is a shortage all the same. */
const struct error *shortage_noted(void)
{
    static const struct error generic = {
        .kind = ERROR_SHORTAGE, .text = "this tool ran out of a resource; check ulimit -a"};
    if (innermost)
        return innermost->error.kind ? &innermost->error : NULL;
    if (__atomic_load_n(&is_noted, __ATOMIC_ACQUIRE))
        return &first;
    return __atomic_load_n(&is_claimed, __ATOMIC_RELAXED) ? &generic : NULL;
}

bool shortage_has_descriptors(size_t count)
{
    const unsigned long long limit = limit_of(RLIMIT_NOFILE);
    for (int fd = 0; count && (unsigned long long)fd < limit; fd++)
        count -= fcntl(fd, F_GETFD) < 0;
    errno = count ? EMFILE : 0;
    return !count;
}

bool shortage_fail_start(const char *what, int reason, struct error *error)
{
    if (shortage_describe(reason, error))
        return false;
    if (reason != EAGAIN)
        return fail_with_shortage(error, "cannot start %s: %s", what, strerror(reason));
    return fail_with_shortage(
        error,
        "cannot start %s: too many processes and threads; raise ulimit -u, or the "
        "cgroup's pids.max",
        what);
}

void shortage_note_start(const char *what, int reason)
{
    struct error error;
    if (reason == EAGAIN ? !shortage_fail_start(what, reason, &error)
                         : shortage_describe(reason, &error))
        note(&error, reason);
}

/* A process closes its descriptors a moment before it can be waited for. */
static siginfo_t await_exit(pid_t helper)
{
    const int saved_errno = errno;
    siginfo_t info = {0};
    for (int tries = 0; tries < EXIT_TRIES; tries++) {
        if (waitid(P_PID, (id_t)helper, &info, WEXITED | WNOHANG | WNOWAIT) < 0 || info.si_pid)
            break;
        usleep(EXIT_STEP_US);
    }
    errno = saved_errno;
    return info;
}

bool shortage_fail_helper(const char *what, pid_t helper, struct error *error)
{
    const siginfo_t info = await_exit(helper);
    if (info.si_code == CLD_EXITED && info.si_status == SHORTAGE_HELPER_STATUS)
        return fail_for_memory(what, error);
    if (info.si_code != CLD_KILLED && info.si_code != CLD_DUMPED)
        return fail_with_shortage(error, "%s ended unexpectedly; try again", what);
    return fail_with_shortage(
        error, "%s was killed by SIG%s; %s", what, sigabbrev_np(info.si_status) ?: "RT",
        info.si_status == SIGKILL ? "dmesg says if memory ran out" : "try again");
}
