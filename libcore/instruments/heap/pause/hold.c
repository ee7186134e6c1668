#include "libcore/instruments/heap/pause/hold.h"

#include <elf.h>
#include <errno.h>
#include <unistd.h>

#include "libcore/base/vec_index.h"
#include "libcore/linux/arch.h"
#include "libcore/linux/ptrace/signals.h"
#include "libcore/linux/ptrace/wakeup.h"

/* An event loop with a timer of 10 Hz begins a new wait within this time. */
#define WATCH_NS (120 * MILLISECOND_NS)
/* On a busy machine, a thread may need longer to get a CPU and show what it does. */
#define LONGEST_WATCH_NS SECOND_NS
#define STOP_TIMEOUT_NS SECOND_NS
#define SETTLING_NS (10 * MILLISECOND_NS)

enum { BRIEF_RUN_US = 20, WATCH_STEP_US = 300 };

static struct held_thread *find_thread(struct hold *hold, pid_t tid)
{
    /* One that is new since the last listing can be in no older wait. */
    return vec_find_or_add(&hold->threads, &hold->index, (uint64_t)tid,
                           (struct held_thread){tid, .evidence.outside_wait_ns = hold->listed_ns});
}

static void list_threads(struct hold *hold)
{
    const int64_t now_ns = clock_now_ns();
    AUTO_VEC pid_list tids = {0};
    proc_list_threads(hold->pid, &tids);
    vec_each (tid, &tids)
        find_thread(hold, *tid);
    hold->listed_ns = now_ns;
}

static char read_state(pid_t pid, pid_t tid)
{
    struct task_stat stat;
    if (!proc_read_stat(pid, tid, &stat) || task_is_dead(&stat))
        return 0;
    return stat.state;
}

static enum stop_obstacle find_obstacle_awake(const struct hold *hold, struct held_thread *thread,
                                              enum stop_obstacle otherwise)
{
    struct stop_evidence *evidence = &thread->evidence;
    if (!stop_evidence_update(evidence, hold->pid, thread->tid))
        thread->hold_state = HOLD_GONE;
    const bool is_running = thread->position.running;
    if (!stop_evidence_is_repairable(evidence, is_running) &&
        !(hold->is_last_resort && stop_evidence_is_only_computing(evidence)))
        return OBSTACLE_CPU;
    if (is_running && evidence->cpu_use == CPU_USE_KERNEL)
        return OBSTACLE_KERNEL;
    return stop_evidence_is_outside_old_wait(evidence, clock_now_ns()) ? OBSTACLE_NONE : otherwise;
}

/* One that we may not look at is tried all the same, for the sake of the error. */
static enum stop_obstacle find_obstacle(struct hold *hold, struct held_thread *thread)
{
    struct task_position *position = &thread->position;
    stopper_limit_wait(&hold->stopper, true);
    if (!proc_read_position(hold->pid, thread->tid, position))
        return OBSTACLE_NONE;
    if (position->running)
        return find_obstacle_awake(hold, thread, OBSTACLE_KERNEL);
    const enum wakeup_effect effect = wakeup_read_effect(thread->tid, position);
    if (wakeup_is_harmless(effect) && position->in_call) {
        thread->evidence.outside_wait_ns = clock_now_ns();
        return OBSTACLE_NONE;
    }
    const char state = read_state(hold->pid, thread->tid);
    if (!state)
        thread->hold_state = HOLD_GONE;
    if (state == 'T' || state == 't' || (wakeup_is_harmless(effect) && state != 'D'))
        return OBSTACLE_NONE;
    if (effect == WAKEUP_RESETS_TIMEOUT)
        return find_obstacle_awake(hold, thread, OBSTACLE_TIMEOUT);
    return effect == WAKEUP_CUTS_TRANSFER ? OBSTACLE_TRANSFER : OBSTACLE_KERNEL;
}

bool hold_watch(struct hold *hold)
{
    for (const int64_t began_ns = clock_now_ns();; usleep(WATCH_STEP_US)) {
        bool is_clear = true, is_undecided = false;
        list_threads(hold);
        vec_each (thread, &hold->threads) {
            /* Most sleep throughout, and are looked at again as they are stopped. */
            if (thread->hold_state == HOLD_NONE &&
                (!thread->position.sp || !wakeup_is_known_unnoticed(&thread->position)))
                thread->obstacle = find_obstacle(hold, thread);
            is_clear &= thread->hold_state == HOLD_GONE || !thread->obstacle;
            is_undecided |= thread->hold_state == HOLD_NONE &&
                            thread->obstacle == OBSTACLE_KERNEL && thread->position.running &&
                            thread->evidence.cpu_use != CPU_USE_KERNEL;
        }
        if (is_clear || clock_now_ns() - began_ns >= (is_undecided ? LONGEST_WATCH_NS : WATCH_NS))
            return is_clear;
    }
}

static void take_stop(void *context, const struct stop *stop)
{
    struct hold *hold = context;
    struct held_thread *thread = find_thread(hold, stop->tid);
    const struct task_position *position = &stop->position;
    const struct range *range = ranges_next(hold->allocator_code, position->pc);
    thread->hold_state = stop->kind == STOP_GONE ? HOLD_GONE : HOLD_HELD;
    thread->position = *position;
    thread->is_busy = !stop->is_job_stopped && range && range_has(*range, position->pc) &&
                      (!position->in_call ||
                       syscall_maps_memory(syscall_find(syscall_id(position->number, false))));
}

static void await_stops(struct hold *hold, size_t overdue)
{
    const int64_t deadline_ns = clock_now_ns() + STOP_TIMEOUT_NS;
    stopper_limit_wait(&hold->stopper, false);
    while (hold->stopper.awaited > overdue && clock_now_ns() < deadline_ns)
        stopper_serve(&hold->stopper, (struct stop_handler){take_stop, hold}, deadline_ns);
}

static bool attach(struct hold *hold, struct held_thread *thread, struct error *error)
{
    stopper_limit_wait(&hold->stopper, false);
    if (stopper_attach(&hold->stopper, thread->tid,
                       thread->obstacle == OBSTACLE_SIGNALS ? ROLE_STOP_RECIPIENT : ROLE_STOP)) {
        thread->hold_state = HOLD_AWAITED;
        hold->has_stopped_any = true;
        return true;
    }
    if (errno == EBUSY) {
        thread->obstacle = OBSTACLE_KERNEL;
        return true;
    }
    if (errno == EAGAIN)
        return fail(error, ERROR_AMBIGUOUS, "process %d is executing a program; try again",
                    hold->pid);
    stopper_fail_attach(hold->pid, thread->tid, error);
    thread->hold_state = HOLD_GONE;
    return error->kind == ERROR_GONE;
}

/* Whether holding the main thread, or one with children, could let a signal do it harm. */
static bool is_exposed(const struct hold *hold, const struct held_thread *thread)
{
    if (thread->hold_state != HOLD_NONE || thread->obstacle == OBSTACLE_SIGNALS ||
        stopper_traces(&hold->stopper, thread->tid))
        return false;
    const struct signal_sets signals = signals_read(thread->tid);
    return signals_ignored(signals) || signals_handled(signals);
}

/* Traces it without waking it, if we could repair its call. */
static bool guard(struct hold *hold, const struct held_thread *thread)
{
    const struct sleep_start sleep = thread->obstacle == OBSTACLE_TIMEOUT
                                         ? sleep_start_read(hold->pid, thread->tid)
                                         : (struct sleep_start){0};
    const bool is_repairable =
        thread->obstacle == OBSTACLE_TRANSFER || sleep.time_ns ||
        (thread->position.running && stop_evidence_is_repairable(&thread->evidence, true));
    stopper_limit_wait(&hold->stopper, false);
    hold->has_guards |= is_repairable;
    return is_repairable &&
           (stopper_trace_signals(&hold->stopper, thread->tid, sleep) || errno == ESRCH);
}

/* One that sleeps throughout changes no memory, and is not worth the guards. */
static bool may_stop_recipients(struct hold *hold)
{
    bool is_any_awake = false;
    vec_each (thread, &hold->threads) {
        if (thread->hold_state == HOLD_NONE && thread->obstacle == OBSTACLE_SIGNALS)
            thread->obstacle = find_obstacle(hold, thread) ?: OBSTACLE_SIGNALS;
        is_any_awake |= thread->hold_state == HOLD_NONE && thread->obstacle == OBSTACLE_SIGNALS &&
                        (thread->position.running || thread->has_run);
    }
    vec_each (thread, &hold->threads)
        if (is_exposed(hold, thread) &&
            !(hold->is_last_resort && is_any_awake && guard(hold, thread)))
            return false;
    return true;
}

/* Until a round stops nobody, since those that still ran may have started others, or blocked. */
static bool stop_others(struct hold *hold, struct error *error)
{
    for (bool has_stopped = true; has_stopped;) {
        const size_t overdue = hold->stopper.awaited;
        list_threads(hold);
        vec_each (thread, &hold->threads) {
            if (thread->hold_state != HOLD_NONE ||
                (thread->obstacle = find_obstacle(hold, thread)) || thread->hold_state == HOLD_GONE)
                continue;
            if (signals_are_addressed_to(hold->pid, thread->tid))
                thread->obstacle = OBSTACLE_SIGNALS;
            else if (!attach(hold, thread, error))
                return false;
        }
        has_stopped = hold->stopper.awaited > overdue;
        await_stops(hold, overdue);
    }
    return true;
}

static bool stop_all(struct hold *hold, struct error *error)
{
    if (!stop_others(hold, error))
        return false;
    if (!may_stop_recipients(hold))
        return true;
    const size_t overdue = hold->stopper.awaited;
    vec_each (thread, &hold->threads)
        if (thread->hold_state == HOLD_NONE && thread->obstacle == OBSTACLE_SIGNALS &&
            !attach(hold, thread, error))
            return false;
    if (hold->stopper.awaited == overdue)
        return true;
    await_stops(hold, overdue);
    return stop_all(hold, error);
}

/*
 * Comes before a recipient runs again. If it took a signal that has woken a guarded thread, that
 * one would find no signal to stop for, and return EINTR unseen.
 */
static void drain_signals(struct hold *hold, const struct held_thread *thread)
{
    if (hold->has_guards && thread->obstacle == OBSTACLE_SIGNALS)
        stopper_drain_signals(&hold->stopper, thread->tid);
}

/* Lets the busy ones run for a moment. Returns whether there were any. */
static bool run_briefly(struct hold *hold)
{
    vec_each (thread, &hold->threads)
        if (thread->is_busy && thread->hold_state == HOLD_HELD)
            drain_signals(hold, thread);
    const size_t overdue = hold->stopper.awaited;
    size_t count = 0;
    vec_each (thread, &hold->threads) {
        if ((thread->is_busy &= thread->hold_state == HOLD_HELD)) {
            stopper_resume(&hold->stopper, thread->tid);
            thread->hold_state = HOLD_AWAITED;
            count++;
        }
    }
    if (!count)
        return false;
    usleep(BRIEF_RUN_US);
    vec_each (thread, &hold->threads)
        if (thread->is_busy)
            stopper_interrupt(&hold->stopper, thread->tid);
    await_stops(hold, overdue);
    return true;
}

bool hold_stop(struct hold *hold, struct error *error)
{
    bool has_run_briefly = false;
    hold->stopper.main_tid = hold->pid;
    if (!stop_all(hold, error))
        return false;
    for (const int64_t end_ns = clock_now_ns() + SETTLING_NS;
         clock_now_ns() < end_ns && run_briefly(hold);)
        has_run_briefly = true;
    return !has_run_briefly || stop_all(hold, error);
}

void hold_serve(struct hold *hold)
{
    while (hold->has_guards &&
           stopper_serve(&hold->stopper, (struct stop_handler){take_stop, hold}, 0))
        continue;
}

bool hold_has_any_run(struct hold *hold)
{
    bool has_any = false;
    vec_each (thread, &hold->threads) {
        if (thread->hold_state != HOLD_NONE && thread->hold_state != HOLD_AWAITED)
            continue;
        stopper_limit_wait(&hold->stopper, true);
        proc_read_position(hold->pid, thread->tid, &thread->position);
        if (thread->hold_state == HOLD_AWAITED)
            continue;
        const struct thread_counters before = thread->evidence.baseline;
        if (!stop_evidence_update(&thread->evidence, hold->pid, thread->tid))
            thread->hold_state = HOLD_GONE;
        const struct thread_counters *now = &thread->evidence.baseline;
        thread->has_run = thread->hold_state == HOLD_GONE || before.is_runnable ||
                          now->is_runnable || now->sleeps != before.sleeps;
        has_any |= thread->has_run;
    }
    return has_any;
}

static void add_register_set(pid_t tid, int set, struct buffer *out)
{
    enum { LARGEST_SET = 2688 }; /* up to the end of AVX-512's */
    const size_t size =
        stopper_read_register_set(tid, set, buffer_reserve(out, LARGEST_SET), LARGEST_SET);
    out->size += size / sizeof(uint64_t) * sizeof(uint64_t);
}

void hold_read_registers(const struct held_thread *thread, struct buffer *out)
{
    enum { CHUNK_HEADER_SIZE = 16 };
    const size_t start = out->size;
    if (thread->hold_state != HOLD_HELD) {
        buffer_add(out, thread->position.arguments, sizeof thread->position.arguments);
        return;
    }
    add_register_set(thread->tid, NT_PRSTATUS, out);
    /* Inside malloc, a block may be known only by its header. */
    for (size_t at = start, end = out->size; thread->is_busy && at < end; at += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, out->data + at, sizeof word);
        buffer_add(out, &(uint64_t){word + CHUNK_HEADER_SIZE}, sizeof word);
    }
    const size_t vectors = out->size;
    add_register_set(thread->tid, NT_PRFPREG, out);
    if (!thread->position.in_call) {
        add_register_set(thread->tid, NT_X86_XSTATE, out);
    } else if (out->size >= vectors + arch_kept_vectors.end) {
        /* In the others old pointers linger. */
        memset(out->data + vectors, 0, arch_kept_vectors.start);
        out->size = vectors + arch_kept_vectors.end;
    }
}

/*
 * A thread that resumes takes any signal that the main one has not yet, and the handler ends its
 * call. So the main thread goes first, and each other is traced until it is back in its call.
 * Guards need every recipient to go as soon as its signals have been drained.
 */
void hold_release(struct hold *hold)
{
    const bool has_handlers = signals_handled(signals_read(hold->pid));
    stopper_limit_wait(&hold->stopper, false);
    vec_each (thread, &hold->threads) {
        if (thread->obstacle != OBSTACLE_SIGNALS || thread->hold_state == HOLD_NONE ||
            (has_handlers && !hold->has_guards && thread->tid != hold->pid))
            continue;
        drain_signals(hold, thread);
        stopper_release(&hold->stopper, thread->tid);
        thread->hold_state = HOLD_NONE;
    }
    vec_each (thread, &hold->threads) {
        if (has_handlers && thread->hold_state == HOLD_HELD)
            stopper_attach(&hold->stopper, thread->tid, ROLE_TRACE_CALL);
        else if (thread->hold_state != HOLD_NONE)
            stopper_release(&hold->stopper, thread->tid);
    }
    hold->threads.count = 0;
    stopper_settle(&hold->stopper);
}
