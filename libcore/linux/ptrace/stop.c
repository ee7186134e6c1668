#include "libcore/linux/ptrace/stop.h"

#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "libcore/linux/proc/procfs.h"
#include "libcore/linux/proc/remote_memory.h"
#include "libcore/linux/ptrace/arch.h"
#include "libcore/linux/ptrace/attach.h"
#include "libcore/linux/ptrace/signals.h"
#include "libcore/linux/ptrace/tracee.h"
#include "libcore/linux/ptrace/wakeup.h"

#define READ_TIMEOUT_NS SECOND_NS
#define DRAIN_TIMEOUT_NS (2 * SECOND_NS)
#define SETTLING_STEP_NS (50 * MICROSECOND_NS)
#define EXIT_GRACE_NS (300 * MILLISECOND_NS)

static struct tracee *find_tracee(const struct stopper *stopper, pid_t tid)
{
    return map_get(&stopper->tracees, (uint64_t)tid);
}

bool stopper_traces(const struct stopper *stopper, pid_t tid)
{
    return find_tracee(stopper, tid);
}

static struct tracee *add_tracee(struct stopper *stopper, pid_t tid)
{
    return map_put(&stopper->tracees, (uint64_t)tid)->pointer =
               NEW(struct tracee, .role = ROLE_FOLLOW, .signals_seen = stopper->signals,
                   .repair.tid = tid);
}

static void set_role(struct stopper *stopper, struct tracee *tracee, enum trace_role role)
{
    stopper->recipients +=
        (size_t)(role == ROLE_STOP_RECIPIENT) - (tracee->role == ROLE_STOP_RECIPIENT);
    assert(stopper->recipients <= stopper->tracees.count);
    tracee->role = role;
    tracee->is_released = role == ROLE_TRACE_CALL || role == ROLE_TRACE_SIGNALS;
}

static void set_repairing(struct stopper *stopper, pid_t tid, bool is_repairing)
{
    size_t index = 0;
    while (index < stopper->repairing.count && stopper->repairing.items[index] != tid)
        index++;
    if (index < stopper->repairing.count && !is_repairing)
        vec_remove(&stopper->repairing, index);
    else if (index == stopper->repairing.count && is_repairing)
        vec_push(&stopper->repairing, tid);
}

static void remove_tracee(struct stopper *stopper, pid_t tid)
{
    AUTO_FREE struct tracee *tracee = find_tracee(stopper, tid);
    if (tracee) {
        tracee_set_awaited(stopper, tracee, false);
        set_role(stopper, tracee, ROLE_STOP);
    }
    set_repairing(stopper, tid, false);
    map_remove(&stopper->tracees, (uint64_t)tid);
}

void stopper_interrupt(struct stopper *stopper, pid_t tid)
{
    struct tracee *tracee = find_tracee(stopper, tid);
    if (!tracee)
        return;
    tracee_interrupt(tracee);
    tracee_set_awaited(stopper, tracee, true);
}

/* For one that we trace already. It is safe from signals as it is. */
static bool change_role(struct stopper *stopper, struct tracee *tracee, enum trace_role role)
{
    if (role == ROLE_TRACE_CALL || role == ROLE_TRACE_SIGNALS) {
        const bool is_held = stopper->main_tid && tracee->stop.kind != RAW_NONE;
        if (is_held || (tracee->role == ROLE_STOP && tracee->is_released))
            set_role(stopper, tracee, ROLE_TRACE_CALL);
        return true;
    }
    errno = EBUSY;
    if (role == ROLE_FOLLOW || tracee->repair.phase != PHASE_OUTSIDE || tracee->has_executed)
        return false;
    set_role(stopper, tracee, role);
    stopper_interrupt(stopper, tracee->repair.tid);
    return true;
}

bool stopper_attach(struct stopper *stopper, pid_t tid, enum trace_role role)
{
    const long to_follow =
        PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACEEXIT;
    /* Without the first, a stop that we die in would turn into a SIGTRAP. */
    const long options =
        PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC | (role == ROLE_FOLLOW ? to_follow : 0);
    struct tracee *tracee = find_tracee(stopper, tid);
    if (tracee)
        return change_role(stopper, tracee, role);
    struct task_position before = {0};
    if (!arch_keeps_arguments)
        proc_read_position(tid, 0, &before);
    if (!attach_seize(tid, options, role != ROLE_TRACE_SIGNALS))
        return false;
    tracee = add_tracee(stopper, tid);
    tracee->repair.before = before;
    set_role(stopper, tracee, role);
    tracee->was_interrupted = role != ROLE_TRACE_SIGNALS;
    tracee_set_awaited(stopper, tracee, role != ROLE_TRACE_SIGNALS);
    return true;
}

bool stopper_trace_signals(struct stopper *stopper, pid_t tid, struct sleep_start sleep)
{
    if (stopper_traces(stopper, tid))
        return true;
    if (!stopper_attach(stopper, tid, ROLE_TRACE_SIGNALS))
        return false;
    find_tracee(stopper, tid)->sleep = sleep;
    return true;
}

static struct raw_stop decode_stop(const siginfo_t *info)
{
    const int signal = info->si_status & 0xff, event = info->si_status >> 8;
    if (info->si_code != CLD_TRAPPED && info->si_code != CLD_STOPPED)
        return (struct raw_stop){.tid = info->si_pid, .kind = RAW_GONE};
    if (event == PTRACE_EVENT_STOP)
        return (struct raw_stop){.tid = info->si_pid,
                                 .kind = signal == SIGTRAP ? RAW_TRAP : RAW_GROUP};
    if (event)
        return (struct raw_stop){.tid = info->si_pid, .kind = RAW_EVENT, .detail = event};
    return (struct raw_stop){.tid = info->si_pid,
                             .kind = signal == (SIGTRAP | 0x80) ? RAW_CALL : RAW_SIGNAL,
                             .detail = signal};
}

static bool has_queued_signal(const struct stopper *stopper)
{
    return stopper->queue.count &&
           stopper->queue.items[stopper->queue.count - 1].kind == RAW_SIGNAL;
}

/*
 * All are collected before any is served: the kernel always tells of the same thread first, which
 * would starve the others. A signal's stop is left with the kernel (WNOWAIT), since collecting it
 * would lose the signal were we killed before passing it on. So nothing can be collected after
 * that.
 */
static void collect_stops(struct stopper *stopper)
{
    /* Without WSTOPPED, only threads that we trace report their stops. */
    const int options = WEXITED | WNOHANG | __WALL;
    while (!has_queued_signal(stopper)) {
        siginfo_t info = {0};
        if (waitid(P_ALL, 0, &info, options | WNOWAIT) < 0 || !info.si_pid)
            return;
        if (decode_stop(&info).kind != RAW_SIGNAL &&
            (waitid(P_PID, (id_t)info.si_pid, &info, options) < 0 || !info.si_pid))
            return;
        vec_push(&stopper->queue, decode_stop(&info));
    }
}

bool stopper_has_unserved_signal(struct stopper *stopper)
{
    collect_stops(stopper);
    return has_queued_signal(stopper);
}

/*
 * Detaching marks the thread as having a signal. At a call's entry, that cuts the call short,
 * unless it is one of a few that do not mind.
 */
static bool is_safe_to_detach(const struct tracee *tracee)
{
    return !repair_is_open(&tracee->repair) && !tracee->is_awaited && !tracee->requeued_signal &&
           (!tracee->is_at_entry ||
            call_is_among(&tracee->repair.call, " execve execveat ptrace clone "));
}

static bool needs_protection(const struct stopper *stopper, const struct tracee *tracee)
{
    if (tracee->role == ROLE_FOLLOW || tracee->role == ROLE_STOP_RECIPIENT ||
        (stopper->is_ending && !stopper->repairing.count))
        return false;
    return stopper->recipients || (tracee->role == ROLE_TRACE_CALL &&
                                   tracee->repair.phase != PHASE_OUTSIDE && !stopper->is_ending);
}

static void resume(struct stopper *stopper, struct tracee *tracee)
{
    const struct raw_stop stop = tracee->stop;
    if (stop.kind == RAW_NONE || tracee->awaits_release)
        return;
    assert(stop.tid == tracee->repair.tid && stop.kind != RAW_GONE);
    repair_prepare_resume(&tracee->repair);
    const bool is_repairing = repair_is_open(&tracee->repair);
    const bool is_leaving = tracee->is_released || stopper->is_ending;
    set_repairing(stopper, stop.tid, is_repairing);
    const bool detaches =
        is_leaving && is_safe_to_detach(tracee) && !needs_protection(stopper, tracee);
    tracee->sees_calls |= !tracee->is_awaited;
    const bool is_resumed = ptrace(detaches                 ? PTRACE_DETACH
                                   : stop.kind == RAW_GROUP ? PTRACE_LISTEN
                                   : tracee->sees_calls     ? PTRACE_SYSCALL
                                                            : PTRACE_CONT,
                                   stop.tid, NULL, stop.kind == RAW_SIGNAL ? stop.detail : 0L) == 0;
    tracee->stop.kind = RAW_NONE;
    /* One that was killed meanwhile cannot be let go, and we have yet to hear of its death. */
    if (detaches && is_resumed)
        remove_tracee(stopper, stop.tid);
}

void stopper_resume(struct stopper *stopper, pid_t tid)
{
    struct tracee *tracee = find_tracee(stopper, tid);
    if (tracee)
        resume(stopper, tracee);
}

void stopper_release(struct stopper *stopper, pid_t tid)
{
    struct tracee *tracee = find_tracee(stopper, tid);
    if (!tracee)
        return;
    if (tid == stopper->main_tid)
        stopper->main_turns = proc_read_schedule(tid, tid).turns;
    tracee->is_released = true;
    tracee->awaits_release = false;
    resume(stopper, tracee);
}

void stopper_hand_over(struct stopper *stopper, pid_t tid)
{
    struct tracee *tracee = find_tracee(stopper, tid);
    if (tracee && tracee->stop.kind == RAW_NONE)
        tracee_interrupt(tracee);
    stopper_release(stopper, tid);
}

/* The thread that execs takes the main one's id, and we never hear of the main one's end. */
static pid_t follow_exec(struct stopper *stopper, pid_t pid)
{
    unsigned long former = (unsigned long)pid;
    ptrace(PTRACE_GETEVENTMSG, pid, NULL, &former);
    struct tracee *tracee = find_tracee(stopper, (pid_t)former);
    if (tracee && (pid_t)former != pid) {
        map_remove(&stopper->tracees, former);
        remove_tracee(stopper, pid);
        map_put(&stopper->tracees, (uint64_t)pid)->pointer = tracee;
        tracee->repair.tid = pid;
    }
    return (pid_t)former;
}

static void report_gone(pid_t tid, struct stop_handler handler)
{
    if (handler.take)
        handler.take(handler.context, &(struct stop){.tid = tid, .kind = STOP_GONE});
}

/* It is another program now, and the only thread of its process. */
static void release_after_exec(struct stopper *stopper, struct tracee *tracee)
{
    const pid_t tid = tracee->repair.tid;
    set_role(stopper, tracee, ROLE_STOP_RECIPIENT);
    tracee->repair = (struct repair){.tid = tid};
    tracee->has_executed = true;
    tracee->sees_calls = tracee->is_at_entry = false;
    stopper_interrupt(stopper, tid);
    stopper_release(stopper, tid);
}

static void serve_stop(struct stopper *stopper, struct raw_stop raw, struct stop_handler handler)
{
    struct stop stop = {.tid = raw.tid, .kind = STOP_OTHER};
    if (raw.kind == RAW_GONE) {
        remove_tracee(stopper, raw.tid);
        report_gone(raw.tid, handler);
        return;
    }
    if (raw.kind == RAW_EVENT && raw.detail == PTRACE_EVENT_EXEC)
        stop.former_tid = follow_exec(stopper, raw.tid);
    /* A thread that a followed one has started makes itself known by stopping. */
    struct tracee *tracee = find_tracee(stopper, raw.tid) ?: add_tracee(stopper, raw.tid);
    tracee->stop = raw;
    if (stop.former_tid && tracee->role != ROLE_FOLLOW) {
        release_after_exec(stopper, tracee);
        report_gone(stop.former_tid, handler);
        return;
    }
    const bool is_news = tracee_take_stop(stopper, tracee, &stop);
    set_repairing(stopper, raw.tid, repair_is_open(&tracee->repair));
    if (is_news && (tracee->role == ROLE_FOLLOW || stop.kind == STOP_FIRST) &&
        !tracee->is_released && !stopper->is_ending && handler.take) {
        tracee->stops = 0;
        handler.take(handler.context, &stop);
    } else {
        resume(stopper, tracee);
    }
}

static int64_t deadline_of(const struct tracee *tracee)
{
    const struct repair *repair = &tracee->repair;
    return repair->deadline_ns && repair->phase == PHASE_IN_CALL && !tracee->was_interrupted
               ? repair->deadline_ns
               : NEVER_NS;
}

int64_t stopper_next_deadline(const struct stopper *stopper)
{
    int64_t next_ns = NEVER_NS;
    vec_each (tid, &stopper->repairing)
        next_ns = MIN(next_ns, deadline_of(find_tracee(stopper, *tid)));
    return next_ns;
}

static void await_stop(int64_t until_ns)
{
    const struct timespec timeout = clock_timespec(MAX(until_ns - clock_now_ns(), 0));
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    sigtimedwait(&child, NULL, &timeout);
}

bool stopper_serve(struct stopper *stopper, struct stop_handler handler, int64_t until_ns)
{
    vec_each (tid, &stopper->repairing) {
        struct tracee *tracee = find_tracee(stopper, *tid);
        if (deadline_of(tracee) <= clock_now_ns())
            tracee_interrupt(tracee);
    }
    collect_stops(stopper);
    if (!stopper->queue.count) {
        await_stop(MIN(until_ns, stopper_next_deadline(stopper)));
        collect_stops(stopper);
    }
    /* Serving one stop may collect more, which wait for the next round. */
    const size_t count = stopper->queue.count;
    for (size_t i = 0; i < count; i++)
        serve_stop(stopper, stopper->queue.items[i], handler);
    for (size_t i = count; i < stopper->queue.count; i++)
        stopper->queue.items[i - count] = stopper->queue.items[i];
    stopper->queue.count -= count;
    return count;
}

/*
 * A thread that a signal has woken is runnable until it stops, however busy the machine is. Each
 * that gives the signal back wakes the next.
 */
static bool is_signal_under_way(struct stopper *stopper, pid_t recipient)
{
    const bool is_due = tracee_has_signal_due(recipient);
    map_each (slot, &stopper->tracees) {
        const struct tracee *tracee = slot->value.pointer;
        struct task_stat stat;
        if (tracee->requeued_signal ||
            (is_due && tracee->role == ROLE_TRACE_SIGNALS &&
             proc_read_status(tracee->repair.tid, 0, &stat) && stat.state == 'R'))
            return true;
    }
    return stopper_has_unserved_signal(stopper);
}

void stopper_drain_signals(struct stopper *stopper, pid_t recipient)
{
    const int64_t end_ns = clock_now_ns() + DRAIN_TIMEOUT_NS;
    while (is_signal_under_way(stopper, recipient) && clock_now_ns() < end_ns)
        stopper_serve(stopper, (struct stop_handler){0}, clock_now_ns() + MILLISECOND_NS);
}

/*
 * Whether it is about to stop, where our exit would do to it what detaching does. One that is slow
 * to stop, as in vfork or on a dead mount, is in no call that we could repair.
 */
static bool is_on_its_way(const struct tracee *tracee)
{
    const pid_t tid = tracee->repair.tid;
    const bool is_at_rest = tracee->repair.phase == PHASE_IN_CALL || !tracee->sees_calls;
    struct task_position position;
    if ((is_at_rest && !tracee->was_interrupted) || !proc_read_position(tid, 0, &position))
        return false;
    const enum wakeup_effect effect =
        position.running ? WAKEUP_FAILS : wakeup_read_effect(tid, &position);
    return effect != WAKEUP_UNNOTICED && effect != WAKEUP_UNKNOWN;
}

/*
 * Whether it has yet to take a signal, or would get none: after a stop, Linux passes it over until
 * it has had a CPU. On a busy machine that may take long.
 */
static bool is_main_thread_behind(const struct stopper *stopper)
{
    const pid_t tid = stopper->main_tid;
    struct task_stat stat;
    const bool awaits_cpu =
        stopper->main_turns && proc_read_schedule(tid, tid).turns == stopper->main_turns;
    const struct signal_sets signals = signals_read(tid);
    return (awaits_cpu || signals.pending & signals_handled(signals)) &&
           proc_read_status(tid, 0, &stat) && stat.state == 'R';
}

static bool is_back_in_call(const struct tracee *tracee)
{
    struct task_stat stat;
    return !proc_read_status(tracee->repair.tid, 0, &stat) ||
           (stat.state != 'R' && stat.state != 't');
}

/* Resumes those that were kept from a signal. Returns whether all are at rest. */
static bool settle_once(struct stopper *stopper)
{
    AUTO_VEC pid_list stopped = {0};
    if (is_main_thread_behind(stopper))
        return false;
    map_each (slot, &stopper->tracees)
        if (((struct tracee *)slot->value.pointer)->stop.kind != RAW_NONE)
            vec_push(&stopped, (pid_t)slot->key);
    vec_each (tid, &stopped)
        stopper_release(stopper, *tid);
    bool is_at_rest = !stopped.count;
    map_each (slot, &stopper->tracees) {
        const struct tracee *tracee = slot->value.pointer;
        is_at_rest = is_at_rest && !tracee->requeued_signal &&
                     (tracee->role != ROLE_TRACE_CALL || is_back_in_call(tracee));
    }
    /* A guard may have taken a signal just as the main thread was released. */
    return is_at_rest && !is_signal_under_way(stopper, stopper->main_tid);
}

void stopper_settle(struct stopper *stopper)
{
    const int64_t end_ns = clock_now_ns() + DRAIN_TIMEOUT_NS;
    while (stopper->tracees.count && !settle_once(stopper) && clock_now_ns() < end_ns)
        while (
            stopper_serve(stopper, (struct stop_handler){0}, clock_now_ns() + SETTLING_STEP_NS) &&
            clock_now_ns() < end_ns)
            continue;
}

static bool must_stay(struct stopper *stopper, bool is_in_grace)
{
    bool stays = false;
    if (stopper->repairing.count)
        return true;
    map_each (slot, &stopper->tracees) {
        struct tracee *tracee = slot->value.pointer;
        /* One in user code could be at its next call's entry just as we exit. */
        if (tracee->sees_calls && tracee->repair.phase == PHASE_OUTSIDE && !tracee->was_interrupted)
            tracee_interrupt(tracee);
        const struct signal_sets signals =
            is_in_grace && !stays ? signals_read(tracee->repair.tid) : (struct signal_sets){0};
        stays = stays || signals.pending & ~signals.blocked || is_on_its_way(tracee);
    }
    collect_stops(stopper);
    return stays || stopper->queue.count;
}

static void *exit_after(void *thread)
{
    pthread_join(*(pthread_t *)thread, NULL);
    _exit(0);
}

void stopper_exit(struct stopper *stopper)
{
    static pthread_t tracer;
    const int64_t grace_end_ns = clock_now_ns() + EXIT_GRACE_NS;
    pid_list tids = {0};
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    stopper_limit_wait(stopper, false);
    stopper->is_ending = true;
    map_each (slot, &stopper->tracees)
        vec_push(&tids, (pid_t)slot->key);
    vec_each (tid, &tids)
        stopper_release(stopper, *tid);

    /*
     * The kernel lets go of our tracees last of all. With another thread to free our memory, that
     * comes too soon for a signal to slip in between.
     */
    tracer = pthread_self();
    const bool has_exit_thread =
        stopper->tracees.count && pthread_create(&(pthread_t){0}, NULL, exit_after, &tracer) == 0;
    while (must_stay(stopper, clock_now_ns() < grace_end_ns))
        stopper_serve(stopper, (struct stop_handler){0}, clock_now_ns() + EXIT_GRACE_NS / 10);
    if (has_exit_thread)
        syscall(SYS_exit, 0);
    _exit(0);
}

void stopper_limit_wait(const struct stopper *stopper, bool is_limited)
{
    attach_set_kill_timer(is_limited && !stopper->repairing.count ? READ_TIMEOUT_NS : 0);
}

size_t stopper_read_memory(void *stopper, pid_t tid, uint64_t address, void *out, size_t size)
{
    stopper_limit_wait(stopper, true);
    const size_t length = remote_read(tid, address, out, size);
    stopper_limit_wait(stopper, false);
    return length;
}

size_t stopper_read_register_set(pid_t tid, int set, void *out, size_t capacity)
{
    struct iovec room = {out, capacity};
    return ptrace(PTRACE_GETREGSET, tid, (long)set, &room) == 0 ? room.iov_len : 0;
}
