#include "libcore/base/child.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "libcore/base/alloc.h"
#include "libcore/base/clock.h"

enum { REAP_TRIES = 100, REAP_STEP_US = 200, AWAIT_STEP_US = 1000, MAX_UNREAPED = 64 };

static bool is_kept(int fd, const int *kept, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (kept[i] == fd)
            return true;
    return false;
}

pid_t child_fork(int type, int *socket)
{
    int ends[2] = {-1, -1};
    const pid_t child = socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends) < 0 ? -1 : fork();
    *socket = child < 0 ? -1 : take_fd(&ends[child == 0]);
    close_fd(&ends[0]);
    close_fd(&ends[1]);
    return child;
}

void child_detach(const char *name, const int *kept, size_t count)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    prctl(PR_SET_NAME, name);
    (void)!chdir("/");

    int highest = 0;
    for (size_t i = 0; i < count; i++)
        highest = MAX(highest, kept[i]);
    const bool closed_rest = close_range((unsigned)highest + 1, ~0U, 0) == 0;
    for (int fd = closed_rest ? highest : (int)sysconf(_SC_OPEN_MAX); fd >= 0; fd--)
        if (!is_kept(fd, kept, count))
            close(fd);
}

/* Children that have outlasted a wait. Any thread may take or fill a slot; 0 is a free one. */
static pid_t unreaped[MAX_UNREAPED];

/* With no room, it stays a zombie until we exit. */
static void add_unreaped(pid_t child)
{
    for (size_t i = 0; i < MAX_UNREAPED; i++)
        if (__atomic_compare_exchange_n(&unreaped[i], &(pid_t){0}, child, false, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED))
            return;
}

void child_await(pid_t child, int64_t timeout_ns)
{
    for (size_t i = 0; i < MAX_UNREAPED; i++) {
        const pid_t earlier = __atomic_exchange_n(&unreaped[i], 0, __ATOMIC_RELAXED);
        if (earlier && waitpid(earlier, NULL, WNOHANG) == 0)
            add_unreaped(earlier);
    }
    for (const int64_t deadline_ns = clock_now_ns() + timeout_ns; clock_now_ns() < deadline_ns;) {
        if (waitpid(child, NULL, WNOHANG) != 0)
            return;
        usleep(AWAIT_STEP_US);
    }
    add_unreaped(child);
}

void child_end(pid_t child)
{
    kill(child, SIGKILL);
    for (int i = 0; i < REAP_TRIES && waitpid(child, NULL, WNOHANG) == 0; i++)
        usleep(REAP_STEP_US);
}
