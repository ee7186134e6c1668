#include "libcore/linux/ptrace/tracee.h"

#include <assert.h>
#include <linux/audit.h>
#include <signal.h>
#include <sys/ptrace.h>

#include "libcore/linux/proc/procfs.h"
#include "libcore/linux/ptrace/arch.h"
#include "libcore/linux/ptrace/privileged_exec.h"
#include "libcore/linux/ptrace/signals.h"

void tracee_set_awaited(struct stopper *stopper, struct tracee *tracee, bool is_awaited)
{
    stopper->awaited += (size_t)is_awaited - tracee->is_awaited;
    tracee->is_awaited = is_awaited;
    assert(stopper->awaited <= stopper->tracees.count);
}

void tracee_interrupt(struct tracee *tracee)
{
    tracee->was_interrupted = ptrace(PTRACE_INTERRUPT, tracee->repair.tid, NULL, NULL) == 0;
}

static struct signal_sets read_pending(pid_t tid)
{
    struct __ptrace_peeksiginfo_args own = {.nr = 1},
                                     shared = {.flags = PTRACE_PEEKSIGINFO_SHARED, .nr = 1};
    siginfo_t info;
    if (ptrace(PTRACE_PEEKSIGINFO, tid, &own, &info) <= 0 &&
        ptrace(PTRACE_PEEKSIGINFO, tid, &shared, &info) <= 0)
        return (struct signal_sets){0};
    return signals_read(tid);
}

bool tracee_has_signal_due(pid_t tid)
{
    const struct signal_sets signals = read_pending(tid);
    return signals.pending & ~signals.blocked;
}

/*
 * A signal that woke one thread may be taken by another. It is then pending still, or that thread
 * has stopped with it, or we have passed it on; the tests are in that order, so as to miss none.
 * Unless all threads are followed, it may also have been taken unseen. SIGCONT wakes each traced
 * thread of its process, whatever they block.
 */
static enum wakeup_certainty find_certainty(struct stopper *stopper, const struct tracee *tracee)
{
    const struct signal_sets signals = read_pending(tracee->repair.tid);
    if (tracee->was_interrupted || signals.pending & ~signals.blocked)
        return WOKEN_SURELY;
    return tracee->role != ROLE_FOLLOW || signals.pending & SIGNAL_BIT(SIGCONT) ||
                   stopper_has_unserved_signal(stopper) || stopper->signals != tracee->signals_seen
               ? WOKEN_PERHAPS
               : WOKEN_NOT;
}

static bool read_call_info(pid_t tid, struct __ptrace_syscall_info *info, bool *compat)
{
    *info = (struct __ptrace_syscall_info){0};
    const bool succeeded = ptrace(PTRACE_GET_SYSCALL_INFO, tid, sizeof *info, info) > 0;
    *compat = !(info->arch & __AUDIT_ARCH_64BIT);
    return succeeded;
}

/* Since we attached, it has stopped for the signal and for our interrupt. */
static int64_t find_wait_start(const struct tracee *tracee)
{
    const struct sleep_start *sleep = &tracee->sleep;
    return sleep->time_ns && sleep_count_read(tracee->repair.tid) == sleep->sleeps + tracee->stops
               ? sleep->time_ns
               : 0;
}

static bool take_first_stop(struct stopper *stopper, struct tracee *tracee, struct stop *stop)
{
    struct repair *repair = &tracee->repair;
    struct __ptrace_syscall_info info;
    int64_t result;
    bool compat;
    tracee_set_awaited(stopper, tracee, false);
    stop->kind = STOP_FIRST;
    stop->is_job_stopped = tracee->stop.kind == RAW_GROUP;
    if (!read_call_info(stop->tid, &info, &compat) ||
        !arch_read_stopped_call(stop->tid, compat, &stop->position, &result) ||
        !stop->position.in_call)
        return true;
    stop->call = (struct call){.id = syscall_id(stop->position.number, compat)};
    memcpy(stop->call.arguments, stop->position.arguments, sizeof stop->call.arguments);
    if (stop->is_job_stopped || tracee->sees_calls)
        return true;
    const struct call_site site = {.pc = stop->position.pc, .sp = stop->position.sp};
    repair_take_interrupt(repair, &stop->call, site, result, find_wait_start(tracee));
    tracee->has_unseen_entry = stop->resumes_call = repair->phase != PHASE_OUTSIDE;
    stop->call = repair->call;
    return true;
}

static bool take_entry(struct tracee *tracee, const struct __ptrace_syscall_info *info, bool compat,
                       struct stop *stop)
{
    struct call call = {.id = syscall_id(info->entry.nr, compat)};
    for (size_t i = 0; i < SYSCALL_ARGUMENTS; i++)
        call.arguments[i] = compat ? (uint32_t)info->entry.args[i] : info->entry.args[i];
    const struct call_site site = {.pc = info->instruction_pointer, .sp = info->stack_pointer};
    const bool is_new = repair_take_entry(&tracee->repair, &call, site);
    stop->kind = STOP_CALL_ENTRY;
    stop->call = tracee->repair.call;
    stop->resumes_call = !is_new && tracee->has_unseen_entry;
    tracee->has_unseen_entry = false;
    return is_new || stop->resumes_call;
}

static bool take_exit(struct stopper *stopper, struct tracee *tracee, int64_t result,
                      struct stop *stop)
{
    struct repair *repair = &tracee->repair;
    const bool was_in_call = repair->phase == PHASE_IN_CALL;
    const enum wakeup_certainty certainty = was_in_call && repair_may_be_needed(repair, result)
                                                ? find_certainty(stopper, tracee)
                                                : WOKEN_NOT;
    const bool is_over = was_in_call && repair_take_exit(repair, result, certainty);
    tracee->was_interrupted = false;
    tracee->signals_seen = stopper->signals;
    stopper->has_restarted_blindly |= repair->blind_restarts > 0;
    stopper->has_shortened_batch |= certainty == WOKEN_SURELY && repair_waits_for_less(repair);
    if (is_over && tracee->role == ROLE_FOLLOW)
        call_note_result(repair->tid, &repair->call, repair->result);
    stop->kind = STOP_CALL_EXIT;
    stop->call = repair->call;
    stop->result = repair->result;
    return is_over;
}

static bool take_call(struct stopper *stopper, struct tracee *tracee, struct stop *stop)
{
    struct __ptrace_syscall_info info;
    bool compat;
    if (!read_call_info(stop->tid, &info, &compat))
        return false;
    tracee->is_at_entry = info.op == PTRACE_SYSCALL_INFO_ENTRY;
    const bool is_news =
        tracee->is_at_entry
            ? take_entry(tracee, &info, compat, stop)
            : take_exit(stopper, tracee, compat ? (int32_t)info.exit.rval : info.exit.rval, stop);
    return tracee->is_awaited ? take_first_stop(stopper, tracee, stop) : is_news;
}

static bool take_abandoned_call(struct tracee *tracee, struct stop *stop)
{
    stop->kind = STOP_CALL_EXIT;
    stop->call = tracee->repair.call;
    stop->result = tracee->repair.result;
    return repair_give_up(&tracee->repair);
}

/* Whether the main thread would have had it, but for our stops. SIGCHLD is a parent's own. */
static bool is_main_threads_signal(const struct stopper *stopper, const struct tracee *tracee,
                                   int signal)
{
    struct task_stat main;
    return stopper->main_tid && !stopper->is_ending && !tracee->has_own_signal &&
           (tracee->role == ROLE_TRACE_SIGNALS || tracee->role == ROLE_TRACE_CALL) &&
           proc_read_status(stopper->main_tid, 0, &main) && strchr("RSt", main.state) &&
           signals_handled(signals_read(stopper->main_tid)) & SIGNAL_BIT(signal) &&
           !(signal == SIGCHLD && signals_are_addressed_to(stopper->main_tid, tracee->repair.tid));
}

/*
 * A handler that ran here in place of the main thread would end this thread's call. The kernel puts
 * a signal back into its queue if the thread blocks it by the time that it is resumed.
 */
static bool requeue_signal(struct stopper *stopper, struct tracee *tracee, int signal)
{
    const pid_t tid = tracee->repair.tid;
    const bool is_astray = is_main_threads_signal(stopper, tracee, signal);
    tracee->has_own_signal = false;
    if (!is_astray ||
        ptrace(PTRACE_GETSIGMASK, tid, sizeof tracee->own_mask, &tracee->own_mask) < 0)
        return false;
    const uint64_t mask = tracee->own_mask | SIGNAL_BIT(signal);
    tracee->requeued_signal = ptrace(PTRACE_SETSIGMASK, tid, sizeof mask, &mask) == 0 ? signal : 0;
    return tracee->requeued_signal;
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
    if (requeue_signal(stopper, tracee, signal)) {
        tracee_interrupt(tracee);
        tracee_set_awaited(stopper, tracee, !tracee->sees_calls);
        return false;
    }
    /*
     * Any stop uses up an interrupt. The next comes before a handler's first instruction, or else
     * with the result of the call that the signal has cut short.
     */
    if (tracee->is_awaited || (!tracee->sees_calls && tracee->role != ROLE_FOLLOW)) {
        tracee_interrupt(tracee);
        tracee_set_awaited(stopper, tracee, true);
    }
    return (repair->phase == PHASE_RESTARTING || repair->phase == PHASE_REWOUND) &&
           signals_read(stop->tid).caught & SIGNAL_BIT(signal) && take_abandoned_call(tracee, stop);
}

static bool take_trap(struct stopper *stopper, struct tracee *tracee, struct stop *stop)
{
    /* If we have not asked for it, it is for a SIGCONT. */
    stopper->signals += tracee->sees_calls && !tracee->was_interrupted;
    tracee->was_interrupted = false;
    if (tracee->requeued_signal) {
        ptrace(PTRACE_SETSIGMASK, stop->tid, sizeof tracee->own_mask, &tracee->own_mask);
        tracee->has_own_signal =
            signals_read(stop->tid).own_pending & SIGNAL_BIT(tracee->requeued_signal);
    }
    tracee->awaits_release = tracee->requeued_signal && !stopper->is_ending;
    tracee->requeued_signal = 0;
    if (tracee->stop.kind == RAW_GROUP && take_abandoned_call(tracee, stop) && !tracee->is_awaited)
        return true;
    if (tracee->has_executed)
        exec_repeat_for_privilege(stopper, stop->tid);
    tracee->has_executed = false;
    if (tracee->is_awaited || (tracee->role == ROLE_TRACE_SIGNALS && !tracee->sees_calls))
        return take_first_stop(stopper, tracee, stop);
    stop->kind = STOP_OTHER;
    return true;
}

static bool take_event(struct stopper *stopper, struct tracee *tracee, struct stop *stop)
{
    const int event = tracee->stop.detail;
    tracee_set_awaited(stopper, tracee, false);
    if (event == PTRACE_EVENT_EXIT)
        tracee->repair = (struct repair){.tid = stop->tid};
    stop->kind = event == PTRACE_EVENT_EXEC   ? STOP_EXEC
                 : event == PTRACE_EVENT_EXIT ? STOP_THREAD_EXIT
                                              : STOP_OTHER;
    return true;
}

bool tracee_take_stop(struct stopper *stopper, struct tracee *tracee, struct stop *stop)
{
    tracee->is_at_entry = false;
    stop->count = ++tracee->stops;
    switch (tracee->stop.kind) {
    case RAW_CALL:
        return take_call(stopper, tracee, stop);
    case RAW_SIGNAL:
        return take_signal(stopper, tracee, stop);
    case RAW_EVENT:
        return take_event(stopper, tracee, stop);
    default:
        return take_trap(stopper, tracee, stop);
    }
}
