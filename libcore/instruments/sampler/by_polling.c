/*
 * Without perf events: /proc says which threads have run, and ptrace stops each that is running for
 * as long as its stack takes to copy, where stop_policy.h allows that.
 */

#include <errno.h>

#include "libcore/instruments/sampler/blocked.h"
#include "libcore/linux/arch.h"
#include "libcore/linux/proc/procfs.h"
#include "libcore/linux/ptrace/stop.h"

/* Among more threads than this, one that stays asleep is looked at less and less often. */
enum { FEW_THREADS = 32, SKIPS_PER_IDLE_POLL = 2, MAX_SKIPPED_TICKS = 64 };

#define MAPS_LIFE_NS (25 * MILLISECOND_NS)
/* A thread that waits for a CPU gives no evidence, and could not stop either. */
#define EVIDENCE_TIMEOUT_NS (30 * MILLISECOND_NS)
/* A thread's CPU time is brought up to date at least so often. */
#define CPU_TIME_LAG_NS (10 * MILLISECOND_NS)
#define ONLY_LOOK_TIMEOUT_NS (500 * MILLISECOND_NS)

#define REMEDY "; for those, run with sudo or allow perf events"
#define MAIN_IS_MISSING                                                                            \
    "some running stacks of a main thread or a parent are missing, since a stop could let a "      \
    "signal disturb another thread's call"

static void notify_obstacle(struct sampling *sampling, enum stop_obstacle obstacle)
{
    if (obstacle == OBSTACLE_CPU)
        sampling_notify(sampling,
                        "running stacks are missing, since on this CPU a stop can cut a call "
                        "short for good; run with sudo, or add --source ptrace to risk that");
    else if (obstacle == OBSTACLE_SIGNALS && !sampling->is_source_named)
        sampling_notify(sampling,
                        MAIN_IS_MISSING "; run with sudo, or add --source ptrace to risk that");
    else if (obstacle == OBSTACLE_SIGNALS)
        sampling_notify(sampling, MAIN_IS_MISSING REMEDY);
    else
        sampling_notify(sampling,
                        "some running stacks are missing, since their thread may have been in a "
                        "system call, which a stop would disturb" REMEDY);
}

static bool stop_and_copy(struct sampler *sampler, struct sampled_thread *thread,
                          struct ptrace_sample *sample)
{
    enum { PASSING_REFUSALS = 3 };
    struct sampling *sampling = sampler->sampling;
    struct ptrace_sample_request request;
    struct error error;
    const int64_t until_ns =
        clock_now_ns() + (sampling->options.once ? ONLY_LOOK_TIMEOUT_NS : EVIDENCE_TIMEOUT_NS);
    const enum stop_obstacle obstacle = stop_policy_plan(sampler, thread, until_ns, &request);
    if (obstacle) {
        notify_obstacle(sampling, obstacle);
        return false;
    }
    request.copy_plan = runtime_set_copy_plan(sampler->followed);
    request.copied = (struct copied_thread){.tid = thread->tid,
                                            .inner_tid = thread->inner_tid,
                                            .is_main = thread->tid == sampler->process.id.pid};
    const int64_t asked_ns = clock_now_ns();
    const bool is_taken = ptrace_sampler_take(&sampling->ptrace, &request, sample);
    stop_policy_note_protected(sampler, &request, is_taken);
    if (is_taken) {
        thread->refusals = 0;
        stop_history_note_sample(&thread->history, &sample->position, asked_ns);
        return true;
    }
    if (errno == EDEADLK || errno == EBUSY)
        notify_obstacle(sampling, errno == EBUSY ? OBSTACLE_KERNEL : OBSTACLE_SIGNALS);
    if ((errno == EPERM || errno == ENOSYS) && ++thread->refusals == PASSING_REFUSALS &&
        !stopper_fail_attach(sampler->process.id.pid, thread->tid, &error) &&
        error.kind != ERROR_GONE && !strstr(error.text, "auscult-sampler"))
        sampling_notify(sampling, error.text);
    return false;
}

/* /proc also calls a thread running while it waits for a CPU. Its CPU time says how much it was. */
static bool is_due_on_cpu(const struct sampler *sampler, struct sampled_thread *thread)
{
    const uint64_t interval_ns = (uint64_t)sampler->sampling->interval_ns;
    const uint64_t cpu_ns = thread->schedule.cpu_ns, oldest_ns = interval_ns + CPU_TIME_LAG_NS;
    if (!sampler->sampling->options.on_cpu || sampler->sampling->options.once ||
        !thread->schedule.turns)
        return true;
    thread->sampled_cpu_ns = MAX(thread->sampled_cpu_ns ?: cpu_ns, cpu_ns - MIN(oldest_ns, cpu_ns));
    const bool is_due = cpu_ns >= thread->sampled_cpu_ns;
    thread->sampled_cpu_ns += is_due ? interval_ns : 0;
    return is_due;
}

/* There it was more likely waiting for a CPU, or for its next event, than running. */
static bool is_in_idle_wait(const struct task_position *position)
{
    return position->in_call &&
           syscall_find(syscall_id(position->number, arch_position_is_compat(position)))->traits &
               CALL_IDLES;
}

static void sample_running(struct sampler *sampler, struct sampled_thread *thread)
{
    struct sampling *sampling = sampler->sampling;
    struct ptrace_sample taken;
    if (!is_due_on_cpu(sampler, thread))
        return;
    if (!runtime_set_copy_plan(sampler->followed))
        runtime_set_begin(&sampling->unwinder.runtimes, sampler->followed, thread->tid,
                          (struct memory_copies){0});
    if (!stop_and_copy(sampler, thread, &taken) ||
        (sampling->options.on_cpu && is_in_idle_wait(&taken.position))) {
        sampler_send_unseen(sampler, thread, 1);
        return;
    }
    const struct captured_stack *stack =
        unwinder_capture(&sampling->unwinder, sampler->followed,
                         &(struct thread_snapshot){.tid = thread->tid,
                                                   .registers = taken.registers,
                                                   .memory = memory_of_copy(&taken.stack),
                                                   .moment = MOMENT_RECENT,
                                                   .heap_copies = taken.heap_copies,
                                                   .time_ns = sampling->tick_ns});
    sampler_keep_stack(sampler, thread, stack, true);
    sampler_send_running(sampler, thread, sampling->tick_ns, thread->running_stack.items,
                         thread->running_stack.count, 1);
}

/* What it ran while we were not looking was counted as blocked, and is taken back. */
static void correct_skipped(struct sampler *sampler, struct sampled_thread *thread,
                            const struct task_schedule *now)
{
    const struct task_schedule *then = &thread->schedule;
    const uint64_t awake_ns = now->cpu_ns + now->delay_ns - then->cpu_ns - then->delay_ns;
    const uint64_t skipped = thread->idle_polls ? MAX_SKIPPED_TICKS : 0;
    if (!now->turns || !then->turns || sampler->threads.count <= FEW_THREADS)
        return;
    const uint64_t ticks = MIN(awake_ns / (uint64_t)sampler->sampling->interval_ns,
                               MIN(skipped, thread->blocked_ticks));
    thread->blocked_ticks -= ticks;
    sampler_send_unseen(sampler, thread, ticks);
}

static bool is_still_asleep(struct sampler *sampler, struct sampled_thread *thread)
{
    if (thread->blocked_stack.count && thread->ticks_to_skip) {
        thread->ticks_to_skip--;
        return true;
    }
    const struct task_schedule now = proc_read_schedule(sampler->process.id.pid, thread->tid);
    if (thread->blocked_stack.count && now.turns && now.turns == thread->schedule.turns) {
        thread->idle_polls++;
        stop_history_note_same_sleep(&thread->history, sampler->sampling->tick_ns);
        /* By their ids, so that they do not all come due together. */
        if (sampler->threads.count > FEW_THREADS)
            thread->ticks_to_skip =
                MIN((thread->idle_polls + (uint32_t)thread->tid % 8) * SKIPS_PER_IDLE_POLL,
                    MAX_SKIPPED_TICKS - (uint32_t)thread->tid % 16);
        return true;
    }
    correct_skipped(sampler, thread, &now);
    sampler_forget_blocked(sampler, thread);
    stop_history_note_waking(&thread->history);
    thread->schedule = now;
    thread->idle_polls = 0;
    return false;
}

/* Returns false, and counts nothing, if it is running. */
static bool count_if_blocked(struct sampler *sampler, struct sampled_thread *thread)
{
    if (is_still_asleep(sampler, thread)) {
        sampler_count_blocked(sampler, thread, 1);
        return true;
    }
    /* New code can also lie where a stack that leads through it is not cut. */
    if (clock_now_ns() > sampler->followed->read_ns + MAPS_LIFE_NS)
        process_set_reread_maps(&sampler->sampling->unwinder.processes, sampler->followed);
    const bool is_blocked = blocked_probe(sampler, thread);
    if (is_blocked && !thread->exited)
        sampler_count_blocked(sampler, thread, 1);
    return is_blocked;
}

/* An exec gives it a new stack. False in the midst of one. */
static bool follow_exec(struct sampler *sampler)
{
    const pid_t pid = sampler->process.id.pid;
    struct task_stat stat;
    if (!proc_read_stat(pid, pid, &stat) || task_is_dead(&stat) ||
        stat.stack_start == sampler->stack_start)
        return !sampler->awaits_exec;
    if (!stat.stack_start)
        return false;
    sampler->stack_start = stat.stack_start;
    sampler->awaits_exec = false;
    process_set_note_exec(&sampler->sampling->unwinder.processes, pid);
    sampler_read_maps(sampler, &(struct error){0});
    sampler_discover_threads(sampler);
    return true;
}

static void tick(struct sampler *sampler)
{
    if (!follow_exec(sampler))
        return;
    if (time_budget_begin(&sampler->listing)) {
        sampler_discover_threads(sampler);
        time_budget_end(&sampler->listing);
    }
    /* Whether one may be stopped can depend on where all the others are. */
    AUTO_VEC VEC(struct sampled_thread *) running = {0};
    vec_each (thread, &sampler->threads)
        if (!count_if_blocked(sampler, *thread))
            vec_push(&running, *thread);
    vec_each (thread, &running)
        sample_running(sampler, *thread);
}

/* A thread can only have been renamed if it has run. */
static void flush(struct sampler *sampler, bool final)
{
    char name[TASK_NAME_SIZE];
    vec_each (slot, &sampler->threads) {
        struct sampled_thread *thread = *slot;
        if ((thread->idle_polls < MAX_SKIPPED_TICKS ||
             (final && sampler->threads.count <= FEW_THREADS)) &&
            proc_read_name(sampler->process.id.pid, thread->tid, name) &&
            strcmp(name, thread->name) != 0)
            sampler_rename_thread(sampler, thread, name);
    }
}

static bool attach(struct sampler *sampler, struct error *error)
{
    const pid_t pid = sampler->process.id.pid;
    struct task_stat stat;
    if (!sampler->awaits_exec && !sampler_read_maps(sampler, error))
        return false;
    if (!proc_read_position(pid, proc_live_thread(pid), &(struct task_position){0}) &&
        (errno == EPERM || errno == EACCES)) {
        sampling_notify(sampler->sampling, YAMA_NOTICE);
        sampler->method = &from_outside;
        return from_outside.attach(sampler, error);
    }
    if (!process_is_present(sampler->process.id) || !proc_read_stat(pid, pid, &stat))
        return process_fail_gone(&sampler->process, error);
    sampler->stack_start = stat.stack_start;
    sampler_discover_threads(sampler);
    return true;
}

const struct sampler_method by_polling = {.attach = attach, .tick = tick, .flush = flush};
