#include "libcore/collect/ptrace/stop.h"

#include <errno.h>
#include <linux/audit.h>
#include <pthread.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "libcore/collect/procfs.h"
#include "libcore/collect/ptrace/arch.h"
#include "libcore/collect/ptrace/attach.h"
#include "libcore/collect/ptrace/privileged_exec.h"
#include "libcore/collect/ptrace/repair.h"
#include "libcore/collect/ptrace/signals.h"
#include "libcore/collect/ptrace/wakeup.h"
#include "libcore/collect/remote_memory.h"

#define READ_TIMEOUT_NS SECOND_NS
#define EXIT_GRACE_NS (300 * MILLISECOND_NS)

/* A stop as the kernel tells of it. */
struct raw_stop {
    pid_t tid;
    enum { RAW_NONE, RAW_GONE, RAW_CALL, RAW_SIGNAL, RAW_GROUP, RAW_TRAP, RAW_EVENT } kind;
    int detail; /* the signal or the event */
};

struct tracee {
    struct raw_stop stop; /* the one that it is in; RAW_NONE while it runs */
    bool is_followed, is_awaited, is_released;
    bool is_at_entry;
    bool has_executed;     /* between our attach and its first stop */
    bool was_interrupted;  /* by us, and has not left a call or trapped since */
    bool has_unseen_entry; /* its call began before we came, and has yet to be reported */
    uint64_t signals_seen; /* the stopper's count when it last left a call */
    uint32_t stops;
    struct repair repair;
};

static struct tracee *find_tracee(const struct stopper *stopper, pid_t tid)
{
    return map_get(&stopper->tracees, (uint64_t)tid);
}

static struct tracee *add_tracee(struct stopper *stopper, pid_t tid, bool follows)
{
    return map_put(&stopper->tracees, (uint64_t)tid)->pointer =
               NEW(struct tracee, .is_followed = follows, .signals_seen = stopper->signals,
                   .repair.tid = tid);
}

static void set_awaited(struct stopper *stopper, struct tracee *tracee, bool is_awaited)
{
    stopper->awaited += (size_t)is_awaited - tracee->is_awaited;
    tracee->is_awaited = is_awaited;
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
    if (tracee)
        set_awaited(stopper, tracee, false);
    set_repairing(stopper, tid, false);
    map_remove(&stopper->tracees, (uint64_t)tid);
}

bool stopper_attach(struct stopper *stopper, pid_t tid, bool follows)
{
    /* Without the first, a stop that we die in would turn into a SIGTRAP. */
    const long options = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC |
                         (follows ? PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
                                        PTRACE_O_TRACEEXIT
                                  : 0);
    errno = EBUSY;
    if (find_tracee(stopper, tid) || !attach_and_interrupt(tid, options))
        return false;
    struct tracee *tracee = add_tracee(stopper, tid, follows);
    tracee->was_interrupted = true;
    set_awaited(stopper, tracee, true);
    return true;
}

static void interrupt(struct tracee *tracee)
{
    tracee->was_interrupted = ptrace(PTRACE_INTERRUPT, tracee->repair.tid, NULL, NULL) == 0;
}

void stopper_interrupt(struct stopper *stopper, pid_t tid)
{
    struct tracee *tracee = find_tracee(stopper, tid);
    if (!tracee)
        return;
    interrupt(tracee);
    set_awaited(stopper, tracee, true);
}

static struct raw_stop decode_stop(const siginfo_t *info)
{
    const int signal = info->si_status & 0xff, event = info->si_status >> 8;
    if (info->si_code != CLD_TRAPPED && info->si_code != CLD_STOPPED)
        return (struct raw_stop){info->si_pid, RAW_GONE};
    if (event == PTRACE_EVENT_STOP)
        return (struct raw_stop){info->si_pid, signal == SIGTRAP ? RAW_TRAP : RAW_GROUP};
    if (event)
        return (struct raw_stop){info->si_pid, RAW_EVENT, event};
    return (struct raw_stop){info->si_pid, signal == (SIGTRAP | 0x80) ? RAW_CALL : RAW_SIGNAL,
                             signal};
}

static bool has_queued_signal(const struct stopper *stopper)
{
    return stopper->queue.count &&
           stopper->queue.items[stopper->queue.count - 1].kind == RAW_SIGNAL;
}

/*
 * All are collected before any is served: the kernel always tells of the same thread first, which
 * would starve the others. The news of a signal is left with the kernel, since taking it would lose
 * the signal were we killed before passing it on. So nothing can be collected after that.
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

static bool has_signal_due(pid_t tid)
{
    struct __ptrace_peeksiginfo_args own = {.nr = 1},
                                     shared = {.flags = PTRACE_PEEKSIGINFO_SHARED, .nr = 1};
    siginfo_t info;
    if (ptrace(PTRACE_PEEKSIGINFO, tid, &own, &info) <= 0 &&
        ptrace(PTRACE_PEEKSIGINFO, tid, &shared, &info) <= 0)
        return false;
    const struct signal_sets signals = signals_read(tid);
    return signals.pending & ~signals.blocked;
}

/*
 * A signal that woke one thread may be taken by another. It is then pending still, or that thread
 * has stopped with it, or we have passed it on; the tests are in that order, so as to miss none.
 */
static bool may_have_been_woken(struct stopper *stopper, const struct tracee *tracee)
{
    if (tracee->was_interrupted || has_signal_due(tracee->repair.tid))
        return true;
    collect_stops(stopper);
    return has_queued_signal(stopper) || stopper->signals != tracee->signals_seen;
}

/*
 * Detaching marks the thread as having a signal. At a call's entry, that cuts the call short; but
 * not an exec, which the kernel restarts.
 */
static bool may_detach(const struct tracee *tracee)
{
    return !repair_is_open(&tracee->repair) && !tracee->is_awaited &&
           (!tracee->is_at_entry || syscall_find(tracee->repair.call.id)->traits & CALL_EXECUTES);
}

static void resume(struct stopper *stopper, struct tracee *tracee)
{
    const struct raw_stop stop = tracee->stop;
    if (stop.kind == RAW_NONE)
        return;
    repair_prepare_resume(&tracee->repair);
    const bool is_repairing = repair_is_open(&tracee->repair);
    const bool detaches = (tracee->is_released || stopper->is_ending) && may_detach(tracee);
    const bool needs_calls = tracee->is_followed || is_repairing || tracee->is_at_entry;
    const bool is_resumed = ptrace(detaches                 ? PTRACE_DETACH
                                   : stop.kind == RAW_GROUP ? PTRACE_LISTEN
                                   : needs_calls            ? PTRACE_SYSCALL
                                                            : PTRACE_CONT,
                                   stop.tid, NULL, stop.kind == RAW_SIGNAL ? stop.detail : 0L) == 0;
    tracee->stop.kind = RAW_NONE;
    set_repairing(stopper, stop.tid, is_repairing);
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
    tracee->is_released = true;
    resume(stopper, tracee);
}

static bool read_call_info(pid_t tid, struct __ptrace_syscall_info *info, bool *compat)
{
    *info = (struct __ptrace_syscall_info){0};
    const bool succeeded = ptrace(PTRACE_GET_SYSCALL_INFO, tid, sizeof *info, info) > 0;
    *compat = !(info->arch & __AUDIT_ARCH_64BIT);
    return succeeded;
}

/* Each take_ function fills in a stop, and returns whether that is one to report. */

static bool take_first_stop(struct stopper *stopper, struct tracee *tracee, struct stop *stop)
{
    struct repair *repair = &tracee->repair;
    struct __ptrace_syscall_info info;
    int64_t result;
    bool compat;
    set_awaited(stopper, tracee, false);
    stop->kind = STOP_FIRST;
    stop->is_job_stopped = tracee->stop.kind == RAW_GROUP;
    if (!read_call_info(stop->tid, &info, &compat) ||
        !arch_read_stopped_call(stop->tid, compat, &stop->position, &result) ||
        !stop->position.in_call || stop->is_job_stopped || repair->phase == PHASE_REWOUND)
        return true;
    struct call call = {syscall_id(stop->position.number, compat)};
    memcpy(call.arguments, stop->position.arguments, sizeof call.arguments);
    repair_take_interrupt(repair, &call, stop->position.pc, result);
    tracee->has_unseen_entry = stop->resumes_call = repair->phase != PHASE_OUTSIDE;
    stop->call = repair->call;
    return true;
}

static bool take_call(struct stopper *stopper, struct tracee *tracee, struct stop *stop)
{
    struct repair *repair = &tracee->repair;
    struct __ptrace_syscall_info info;
    bool compat;
    if (!read_call_info(stop->tid, &info, &compat))
        return false;
    if ((tracee->is_at_entry = info.op == PTRACE_SYSCALL_INFO_ENTRY)) {
        struct call call = {syscall_id(info.entry.nr, compat)};
        for (size_t i = 0; i < SYSCALL_ARGUMENTS; i++)
            call.arguments[i] = compat ? (uint32_t)info.entry.args[i] : info.entry.args[i];
        const bool is_new = repair_take_entry(repair, &call, info.instruction_pointer);
        stop->kind = STOP_CALL_ENTRY;
        stop->call = repair->call;
        stop->resumes_call = !is_new && tracee->has_unseen_entry;
        tracee->has_unseen_entry = false;
        return is_new || stop->resumes_call;
    }
    const int64_t result = compat ? (int32_t)info.exit.rval : info.exit.rval;
    const bool was_in_call = repair->phase == PHASE_IN_CALL;
    const bool was_woken =
        was_in_call && repair_may_be_needed(repair, result) && may_have_been_woken(stopper, tracee);
    const bool is_over = was_in_call && repair_take_exit(repair, result, was_woken);
    tracee->was_interrupted = false;
    tracee->signals_seen = stopper->signals;
    stop->kind = STOP_CALL_EXIT;
    stop->result = repair->result;
    return is_over;
}

static bool take_abandoned_call(struct tracee *tracee, struct stop *stop)
{
    stop->kind = STOP_CALL_EXIT;
    stop->result = tracee->repair.result;
    return repair_give_up(&tracee->repair);
}

static bool take_signal(struct stopper *stopper, struct tracee *tracee, struct stop *stop)
{
    const int signal = tracee->stop.detail;
    struct repair *repair = &tracee->repair;
    stopper->signals++;
    if (signal == SIGPIPE && repair->raised_sigpipe) {
        repair->raised_sigpipe = false;
        tracee->stop.detail = 0;
        return false;
    }
    /* Any stop uses up an interrupt. The next comes before a handler's first instruction. */
    if (tracee->is_awaited || (!tracee->is_followed && !tracee->is_released))
        stopper_interrupt(stopper, stop->tid);
    return repair->phase > PHASE_IN_CALL && signals_read(stop->tid).caught & SIGNAL_BIT(signal) &&
           take_abandoned_call(tracee, stop);
}

static bool take_trap(struct stopper *stopper, struct tracee *tracee, struct stop *stop)
{
    tracee->was_interrupted = false;
    if (tracee->stop.kind == RAW_GROUP && take_abandoned_call(tracee, stop) && !tracee->is_awaited)
        return true;
    if (tracee->has_executed)
        exec_repeat_for_privilege(stopper, stop->tid);
    tracee->has_executed = false;
    if (tracee->is_awaited)
        return take_first_stop(stopper, tracee, stop);
    stop->kind = STOP_OTHER;
    return true;
}

static bool take_event(struct stopper *stopper, struct tracee *tracee, struct stop *stop)
{
    const int event = tracee->stop.detail;
    set_awaited(stopper, tracee, false);
    if (event == PTRACE_EVENT_EXIT)
        tracee->repair = (struct repair){.tid = stop->tid};
    stop->kind = event == PTRACE_EVENT_EXEC   ? STOP_EXEC
                 : event == PTRACE_EVENT_EXIT ? STOP_THREAD_EXIT
                                              : STOP_OTHER;
    return true;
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
    struct tracee *tracee = find_tracee(stopper, raw.tid) ?: add_tracee(stopper, raw.tid, true);
    tracee->stop = raw;
    tracee->is_at_entry = false;
    stop.count = ++tracee->stops;
    if (stop.former_tid && !tracee->is_followed) {
        /* It is another program now, and perhaps under another id. */
        tracee->has_executed = true;
        stopper_interrupt(stopper, raw.tid);
        stopper_release(stopper, raw.tid);
        report_gone(stop.former_tid, handler);
        return;
    }
    const bool is_news = raw.kind == RAW_CALL     ? take_call(stopper, tracee, &stop)
                         : raw.kind == RAW_SIGNAL ? take_signal(stopper, tracee, &stop)
                         : raw.kind == RAW_EVENT  ? take_event(stopper, tracee, &stop)
                                                  : take_trap(stopper, tracee, &stop);
    set_repairing(stopper, raw.tid, repair_is_open(&tracee->repair));
    if (is_news && (tracee->is_followed || stop.kind == STOP_FIRST) && !tracee->is_released &&
        !stopper->is_ending && handler.take) {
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
            interrupt(tracee);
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
 * Whether it is about to stop, where our exit would do to it what detaching does. One that is slow
 * to stop, as in vfork or on a dead mount, is in no call that we could repair.
 */
static bool is_on_its_way(const struct tracee *tracee)
{
    const pid_t tid = tracee->repair.tid;
    struct task_position position;
    if ((tracee->repair.phase == PHASE_IN_CALL && !tracee->was_interrupted) ||
        !proc_read_position(tid, 0, &position))
        return false;
    const enum wakeup_effect effect =
        position.running ? WAKEUP_FAILS : wakeup_read_effect(tid, &position);
    return effect != WAKEUP_UNNOTICED && effect != WAKEUP_UNKNOWN;
}

static bool must_stay(struct stopper *stopper, bool is_in_grace)
{
    if (stopper->repairing.count)
        return true;
    map_each (slot, &stopper->tracees) {
        const struct tracee *tracee = slot->value.pointer;
        const struct signal_sets signals =
            is_in_grace ? signals_read(tracee->repair.tid) : (struct signal_sets){0};
        if (is_on_its_way(tracee) || signals.pending & ~signals.blocked)
            return true;
    }
    collect_stops(stopper);
    return stopper->queue.count;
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
    vec_each (tid, &tids) {
        struct tracee *tracee = find_tracee(stopper, *tid);
        /* One in user code could be at its next call's entry just as we exit. */
        if (tracee->stop.kind == RAW_NONE && tracee->repair.phase == PHASE_OUTSIDE)
            interrupt(tracee);
        stopper_release(stopper, *tid);
    }

    /*
     * The kernel lets go of our tracees last of all. With another thread to free our memory, that
     * comes too soon for a signal to slip in between.
     */
    tracer = pthread_self();
    const bool has_heir =
        stopper->tracees.count && pthread_create(&(pthread_t){0}, NULL, exit_after, &tracer) == 0;
    while (must_stay(stopper, clock_now_ns() < grace_end_ns))
        stopper_serve(stopper, (struct stop_handler){0}, clock_now_ns() + EXIT_GRACE_NS / 10);
    if (has_heir)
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
