#include "libcore/linux/ptrace/attach.h"

#include <errno.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <unistd.h>

#include "libcore/linux/proc/procfs.h"
#include "libcore/linux/ptrace/stop.h"

#define SEIZE_TIMEOUT_NS (20 * MILLISECOND_NS)
#define SEIZE_SIGNAL (SIGRTMIN + 1)

/* A signal that is sent to us after a while. Set the first member and zero the rest. */
struct alarm {
    int signal;
    bool exists;
    timer_t timer;
};

/* A delay of 0 cancels it. */
static void set_alarm(struct alarm *alarm, int64_t delay_ns)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = alarm->signal};
    const struct itimerspec time = {.it_value = clock_timespec(delay_ns)};
    alarm->exists = alarm->exists || timer_create(CLOCK_MONOTONIC, &event, &alarm->timer) == 0;
    if (alarm->exists)
        timer_settime(alarm->timer, 0, &time, NULL);
}

static int64_t *shared_kill_time_ns;

void stopper_share_kill_time(int64_t *kill_time_ns)
{
    shared_kill_time_ns = kill_time_ns;
}

void attach_set_kill_timer(int64_t delay_ns)
{
    static struct alarm death = {.signal = SIGKILL};
    if (shared_kill_time_ns)
        *shared_kill_time_ns = delay_ns ? clock_now_ns() + delay_ns : 0;
    set_alarm(&death, delay_ns);
}

static sigjmp_buf after_seize;

static void abandon_seize(UNUSED int signal)
{
    siglongjmp(after_seize, 1);
}

static void time_seize(int64_t timeout_ns)
{
    static struct alarm seize;
    if (!seize.signal) {
        sigset_t heard;
        seize.signal = SEIZE_SIGNAL;
        sigemptyset(&heard);
        sigaddset(&heard, SEIZE_SIGNAL);
        signal(SEIZE_SIGNAL, abandon_seize);
        sigprocmask(SIG_UNBLOCK, &heard, NULL);
    }
    set_alarm(&seize, timeout_ns);
}

/*
 * Seizing waits for an exec, which may wait for a thread that we have stopped. The kernel restarts
 * the call after any handler that returns.
 */
bool attach_seize(pid_t tid, long options, bool interrupts)
{
    if (sigsetjmp(after_seize, true)) {
        struct task_stat stat;
        const bool is_seized = interrupts
                                   ? ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) == 0
                                   : proc_read_status(tid, 0, &stat) && stat.tracer == getpid();
        errno = EAGAIN;
        return is_seized;
    }
    time_seize(SEIZE_TIMEOUT_NS);
    const bool is_seized = ptrace(PTRACE_SEIZE, tid, NULL, options) == 0;
    const int reason = errno;
    time_seize(0);
    errno = reason;
    return is_seized && (!interrupts || ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) == 0);
}

bool stopper_fail_attach(pid_t pid, pid_t tid, struct error *error)
{
    const int reason = errno;
    struct task_stat stat, tracer;
    char scope[8];
    if (reason == ESRCH || !proc_read_status(pid, tid, &stat) || task_is_dead(&stat))
        return fail(error, ERROR_GONE, "process %d has gone; ptop lists those that run", pid);
    if (stat.tracer && proc_read_status(stat.tracer, 0, &tracer))
        return fail(error, ERROR_FAILED,
                    "process %d (%s) is already traced by %d (%s); end that, or run with sudo", pid,
                    stat.name, tracer.id.pid, tracer.name);
    const bool has_yama =
        proc_read("/proc/sys/kernel/yama/ptrace_scope", scope, sizeof scope) && *scope != '0';
    return fail(error, ERROR_DENIED, "may not trace process %d (%s)%s; %s", pid, stat.name,
                has_yama ? " under Yama's ptrace_scope" : "",
                geteuid() ? "run with sudo" : "root here lacks CAP_SYS_PTRACE, so grant that");
}
