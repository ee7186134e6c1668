#include "libcore/instruments/sampler/stop_policy.h"

#include <signal.h>
#include <unistd.h>

#include "libcore/instruments/sampler/sampler.h"
#include "libcore/instruments/waits/public.h"
#include "libcore/linux/ptrace/signals.h"

/* A thread that has slept for so long is unlikely to wake just during a stop. */
#define LONG_SLEEP_NS (100 * MILLISECOND_NS)

enum { FIRST_REST_US = 50, LONGEST_REST_US = 1000 };

void stop_history_note_sleep(struct stop_history *history, const struct task_position *position,
                             bool is_runtime_idle)
{
    history->is_asleep = true;
    history->sleep.position = *position;
    history->sleep.since_ns = clock_now_ns();
    history->sleep.is_runtime_idle = is_runtime_idle;
    history->sleep.is_examined = history->sleep.has_mask = false;
    stop_history_note_same_sleep(history, history->sleep.since_ns);
}

void stop_history_note_same_sleep(struct stop_history *history, int64_t time_ns)
{
    /* It stays protected until the call has returned. */
    if (history->sleep.is_protected ||
        (history->sleep.is_examined ? wakeup_is_harmless(history->sleep.effect)
                                    : wakeup_is_known_unnoticed(&history->sleep.position)))
        history->evidence.outside_wait_ns = time_ns;
}

void stop_history_note_waking(struct stop_history *history)
{
    history->is_asleep = history->sleep.is_protected = false;
}

void stop_history_note_sample(struct stop_history *history, const struct task_position *position,
                              int64_t time_ns)
{
    history->past_risk.from_any |= !wakeup_is_known_unnoticed(position);
    stop_evidence_note_stop(&history->evidence, time_ns);
}

/* Looks at a running thread until its counters have moved, or it has gone to sleep. */
static enum stop_obstacle await_evidence(const struct sampler *sampler,
                                         struct sampled_thread *thread, int64_t until_ns)
{
    const pid_t pid = sampler->process.id.pid;
    struct stop_evidence *evidence = &thread->history.evidence;
    stop_evidence_update_cpu_use(evidence, pid, thread->tid);
    if (!stop_evidence_is_repairable(evidence, true) && !sampler->sampling->is_source_named)
        return OBSTACLE_CPU;
    for (unsigned rest_us = 0; evidence->cpu_use != CPU_USE_KERNEL;
         rest_us = CLAMP(rest_us * 2, FIRST_REST_US, LONGEST_REST_US)) {
        const bool is_known = evidence->cpu_use == CPU_USE_USER;
        if (is_known && stop_evidence_is_outside_old_wait(evidence, clock_now_ns()))
            return OBSTACLE_NONE;
        /* Its first tick of CPU time is worth waiting for only if there is no later look. */
        if (!is_known && !sampler->sampling->options.once)
            return OBSTACLE_TIMEOUT;
        if (rest_us && (!evidence->baseline.is_runnable || clock_now_ns() >= until_ns))
            return OBSTACLE_TIMEOUT;
        if (rest_us)
            usleep(rest_us);
        if (!stop_evidence_update(evidence, pid, thread->tid))
            return OBSTACLE_TIMEOUT;
    }
    thread->history.past_risk.from_any = true;
    return OBSTACLE_KERNEL;
}

/* Whoever waits on a futex goes on after a handler, except in sem_wait(). */
static bool is_ended_by_handler(const struct sampler *sampler, const struct sampled_thread *thread)
{
    const struct thread_facts facts = {.pid = sampler->process.id.pid,
                                       .tid = thread->tid,
                                       .state = 'S',
                                       .has_position = true,
                                       .position = thread->history.sleep.position};
    char bytes[SEMAPHORE_SIZE];
    if (!wait_is_futex_wait(&facts))
        return facts.position.in_call && facts.position.sp;
    return remote_read(thread->tid, facts.position.arguments[0], bytes, sizeof bytes) ==
               sizeof bytes &&
           wait_is_semaphore(&facts, bytes, (uint32_t)sampler->threads.count);
}

/* A runtime hides EINTR from its program, but not a short count. */
static bool is_retried(const struct sampler *sampler, const struct sampled_thread *thread)
{
    const enum wakeup_effect effect = thread->history.sleep.effect;
    return effect != WAKEUP_CUTS_TRANSFER && effect != WAKEUP_UNKNOWN &&
           (thread->history.sleep.is_runtime_idle ||
            runtime_set_retries_wait(sampler->followed, thread->blocked_stack.items,
                                     thread->blocked_stack.count));
}

static void examine_sleep(const struct sampler *sampler, struct sampled_thread *thread)
{
    struct stop_history *history = &thread->history;
    history->sleep.is_examined = true;
    history->sleep.effect = wakeup_read_effect(thread->tid, &history->sleep.position);
    const bool is_hidden = is_retried(sampler, thread);
    history->sleep.risk =
        (struct signal_risk){.from_any = !is_hidden && history->sleep.effect != WAKEUP_UNNOTICED,
                             .from_handled = !is_hidden && is_ended_by_handler(sampler, thread)};
    history->past_risk.from_any |= history->sleep.risk.from_any;
    history->past_risk.from_handled |= history->sleep.risk.from_handled;
}

/* To the call that it is in, or to one that it may well begin during a stop. */
static struct signal_risk find_risk(const struct sampler *sampler, struct sampled_thread *thread)
{
    const struct stop_history *history = &thread->history;
    const bool is_preempted = runtime_set_preempts_by_signal(sampler->followed);
    if (history->is_asleep && !history->sleep.is_examined)
        examine_sleep(sampler, thread);
    /* One that is being skipped may have woken unseen. */
    const bool is_in_long_sleep =
        !thread->ticks_to_skip && clock_now_ns() - history->sleep.since_ns > LONG_SLEEP_NS;
    if (history->is_asleep && (is_preempted || is_in_long_sleep))
        return history->sleep.risk;
    struct signal_risk risk = history->past_risk;
    risk.from_any |= !history->is_asleep && history->evidence.cpu_use != CPU_USE_USER;
    return is_preempted ? (struct signal_risk){0} : risk;
}

/* `sets` are those of the thread that is to stop. A thread's mask cannot change while it sleeps. */
static bool is_exposed(const struct sampler *sampler, struct sampled_thread *thread,
                       struct signal_sets sets)
{
    struct stop_history *history = &thread->history;
    const struct signal_risk risk = find_risk(sampler, thread);
    const bool minds_handlers = !sampler->sampling->is_source_named && signals_handled(sets);
    if (!risk.from_any && !(risk.from_handled && minds_handlers))
        return false;
    if (!history->is_asleep || !history->sleep.has_mask)
        history->sleep.mask = signals_read(thread->tid).blocked;
    history->sleep.has_mask = history->is_asleep;
    sets.blocked |= history->sleep.mask;
    return (minds_handlers && signals_handled(sets)) || (risk.from_any && signals_ignored(sets));
}

/* This needs no proof of user code: it takes one stop, and whatever that cuts is repaired. */
static bool may_protect(const struct sampler *sampler, struct sampled_thread *thread)
{
    const pid_t pid = sampler->process.id.pid;
    struct stop_evidence *evidence = &thread->history.evidence;
    struct task_position position;
    if (!proc_read_position(pid, thread->tid, &position))
        return true;
    const enum wakeup_effect effect =
        position.running ? WAKEUP_RESETS_TIMEOUT : wakeup_read_effect(thread->tid, &position);
    if (effect != WAKEUP_RESETS_TIMEOUT)
        return wakeup_is_harmless(effect);
    return !stop_evidence_update(evidence, pid, thread->tid) ||
           (stop_evidence_is_repairable(evidence, position.running) &&
            stop_evidence_is_outside_old_wait(evidence, clock_now_ns()));
}

static bool plan_protection(const struct sampler *sampler, struct ptrace_sample_request *request)
{
    struct signal_sets sets = signals_read(request->tid);
    /* No other is addressed to a parent. */
    if (request->tid != sampler->process.id.pid)
        sets.blocked |= ~SIGNAL_BIT(SIGCHLD);
    vec_each (slot, &sampler->threads) {
        struct sampled_thread *other = *slot;
        const bool is_protected = other->history.sleep.is_protected;
        if (other->tid == request->tid || other->exited ||
            (!is_protected && !is_exposed(sampler, other, sets)))
            continue;
        if (!sampler->sampling->is_source_named ||
            request->protected_count == MAX_PROTECTED_THREADS)
            return false;
        request->protected[request->protected_count++] = (struct protected_thread){
            .tid = other->tid, .may_attach = !is_protected && may_protect(sampler, other)};
    }
    return true;
}

enum stop_obstacle stop_policy_plan(const struct sampler *sampler, struct sampled_thread *thread,
                                    int64_t until_ns, struct ptrace_sample_request *request)
{
    const enum stop_obstacle obstacle = await_evidence(sampler, thread, until_ns);
    *request = (struct ptrace_sample_request){
        .tid = thread->tid,
        .is_recipient = !obstacle && sampler->threads.count > 1 &&
                        signals_are_addressed_to(sampler->process.id.pid, thread->tid)};
    if (!request->is_recipient)
        return obstacle;
    /* That takes time, in which the evidence may go stale. */
    return plan_protection(sampler, request) ? await_evidence(sampler, thread, until_ns)
                                             : OBSTACLE_SIGNALS;
}

void stop_policy_note_protected(const struct sampler *sampler,
                                const struct ptrace_sample_request *request, bool are_protected)
{
    for (size_t i = 0; i < request->protected_count; i++) {
        struct sampled_thread *thread =
            map_get(&sampler->thread_by_tid, (uint64_t)request->protected[i].tid);
        struct stop_history *history = &thread->history;
        history->sleep.is_protected = are_protected && history->is_asleep;
    }
}
