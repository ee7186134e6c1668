#include "libcore/instruments/sampler/stop_policy.h"

#include <unistd.h>

#include "libcore/instruments/sampler/sampler.h"
#include "libcore/linux/ptrace/signals.h"

enum { FIRST_REST_US = 50, LONGEST_REST_US = 1000 };

void stop_history_note_sleep(struct stop_history *history, const struct task_position *position)
{
    history->is_asleep = true;
    history->position = *position;
    history->is_effect_known = wakeup_is_known_unnoticed(position);
    history->effect = WAKEUP_UNNOTICED;
    stop_history_note_same_sleep(history, clock_now_ns());
}

void stop_history_note_same_sleep(struct stop_history *history, int64_t time_ns)
{
    /* It stays protected until the call has returned. */
    if (history->is_protected || (history->is_effect_known && wakeup_is_harmless(history->effect)))
        history->evidence.outside_wait_ns = time_ns;
}

void stop_history_note_waking(struct stop_history *history)
{
    history->is_asleep = history->is_protected = false;
}

void stop_history_note_sample(struct stop_history *history, const struct task_position *position,
                              int64_t time_ns)
{
    history->makes_fragile_calls |= !wakeup_is_known_unnoticed(position);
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
    thread->history.makes_fragile_calls = true;
    return OBSTACLE_KERNEL;
}

/* Whether its latest stack shows a runtime that makes an interrupted call again. */
static bool retries_calls(const struct sampler *sampler, const struct sampled_thread *thread)
{
    const frame_list *stack =
        thread->history.is_asleep ? &thread->blocked_stack : &thread->running_stack;
    return runtime_set_retries_calls(sampler->followed, stack->items, stack->count);
}

static bool would_notice_wakeup(struct sampled_thread *thread)
{
    struct stop_history *history = &thread->history;
    if (history->is_asleep && !history->is_effect_known) {
        history->effect = wakeup_read_effect(thread->tid, &history->position);
        history->is_effect_known = true;
    }
    history->makes_fragile_calls |= history->is_asleep && history->effect != WAKEUP_UNNOTICED;
    return history->makes_fragile_calls ||
           (!history->is_asleep && history->evidence.cpu_use != CPU_USE_USER);
}

static bool may_protect(const struct sampler *sampler, struct sampled_thread *thread)
{
    const pid_t pid = sampler->process.id.pid;
    struct stop_evidence *evidence = &thread->history.evidence;
    struct task_position position;
    if (!proc_read_position(pid, thread->tid, &position))
        return true;
    if (!sampler->sampling->is_source_named &&
        !(position.running && evidence->cpu_use == CPU_USE_USER))
        return false;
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
    vec_each (slot, &sampler->threads) {
        struct sampled_thread *other = *slot;
        const bool is_protected = other->history.is_protected;
        if (other->tid == request->tid || other->exited ||
            (!is_protected && (!would_notice_wakeup(other) || retries_calls(sampler, other) ||
                               !signals_ignored_can_wake(other->tid))))
            continue;
        if (request->protected_count == MAX_PROTECTED_THREADS)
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
        history->is_protected = are_protected && history->is_asleep;
    }
}
