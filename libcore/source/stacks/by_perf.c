/* Perf events give a running thread's stack and every context switch. Nothing is ever stopped. */

#include <sys/resource.h>
#include <unistd.h>

#include "libcore/collect/perf.h"
#include "libcore/collect/procfs.h"
#include "libcore/source/stacks/blocked.h"
#include "libcore/symbol/unwind.h"

enum { PROBES_BETWEEN_DRAINS = 16 };
#define MAX_DEBT_NS SECOND_NS

/* A tick is charged to the next stack, which must not be far off. */
static int64_t period_of(const struct sampling *sampling)
{
    return sampling->wishes.on_cpu ? sampling->interval_ns
                                   : MIN(sampling->interval_ns, 10 * MILLISECOND_NS);
}

/* For CPU time alone, each firing of the thread's CPU clock counts, and no tick of ours. */
static void send_running(const struct sampler *sampler, struct sampled_thread *thread,
                         int64_t time_ns, bool sampled)
{
    const struct sampling *sampling = sampler->sampling;
    const bool sees_all = !sampler->perf || perf_samples_kernel(sampler->perf);
    const uint64_t firings = thread->clock.firings;
    struct payment payment =
        wallclock_settle(&thread->clock, time_ns, sees_all ? 0 : period_of(sampling), sampled);
    const frame_list *stack = &thread->running_stack;
    if (sampling->wishes.on_cpu && !sampling->wishes.once)
        payment = (struct payment){sampled, thread->clock.firings - firings - sampled};
    if (stack->count == 0)
        payment = (struct payment){.unseen = payment.seen + payment.unseen};
    sampler_send(sampler, thread, (struct sample){stack->items, stack->count, payment.seen, true});
    sampler_send_unseen(sampler, thread, payment.unseen);
}

/* After an exec or a loss, nothing that we knew of any thread can be relied on. */
static void doubt_everything(struct sampler *sampler)
{
    vec_each (thread, &sampler->threads) {
        sampler_forget_blocked(sampler, *thread);
        (*thread)->clock.activity = ACTIVITY_UNKNOWN;
    }
    sampler_discover_threads(sampler);
}

static void take_sample(struct sampler *sampler, struct sampled_thread *thread,
                        const struct perf_record *record)
{
    struct sampling *sampling = sampler->sampling;
    if (thread->clock.activity == ACTIVITY_UNKNOWN)
        wallclock_switch(&thread->clock, ACTIVITY_ON_CPU, record->time_ns, record->cpu);
    if (sampler->awaits_exec)
        return;
    if ((thread->clock.owed || sampling->wishes.on_cpu) && record->registers.abi) {
        struct memory_copy copy = record->stack;
        const struct memory memory = memory_of_copy(&copy);
        size_t depth = 0;
        for (; depth < MIN(record->kernel_depth, (size_t)MAX_KERNEL_FRAMES); depth++)
            sampling->frames[depth] =
                (struct frame){record->kernel_stack[depth] - (depth > 0), MODULE_KERNEL};
        depth += unwind(&sampler->code, record->registers, &memory, sampling->frames + depth);
        frame_list_set(&thread->running_stack, sampling->frames, depth);
    }
    send_running(sampler, thread, record->time_ns, true);
}

static void take_thread_record(struct sampler *sampler, struct sampled_thread *thread,
                               const struct perf_record *record)
{
    static const enum activity activities[] = {[PERF_SWITCHED_IN] = ACTIVITY_ON_CPU,
                                               [PERF_PREEMPTED] = ACTIVITY_PREEMPTED,
                                               [PERF_BLOCKED] = ACTIVITY_BLOCKED};
    if (record->kind == PERF_SAMPLED) {
        take_sample(sampler, thread, record);
    } else if (record->kind == PERF_EXITED) {
        send_running(sampler, thread, record->time_ns, false);
        sampler_end_thread(sampler, thread);
    } else if (record->kind == PERF_RENAMED || record->kind == PERF_EXECUTED) {
        sampler_rename_thread(sampler, thread, record->name);
    } else if (record->kind < COUNT_OF(activities)) {
        wallclock_switch(&thread->clock, activities[record->kind], record->time_ns, record->cpu);
        sampler_forget_blocked(sampler, thread);
    }
}

static void take_record(void *context, const struct perf_record *record)
{
    struct sampler *sampler = context;
    if (record->kind == PERF_DROPPED) {
        event_send(sampler->sampling->sink,
                   (struct event){.kind = EVENT_LOST, .count = record->dropped});
        sampler->maps_are_stale = true;
        doubt_everything(sampler);
        return;
    }
    if (record->kind == PERF_MAPPED)
        code_tracker_add(&sampler->sampling->code, sampler->process.id.pid, record->tid,
                         &record->region, &sampler->code);
    if (record->kind == PERF_EXECUTED) {
        sampler->awaits_exec = false;
        code_map_forget_ranges(&sampler->code);
        doubt_everything(sampler);
    }
    struct sampled_thread *thread = map_get(&sampler->thread_by_tid, (uint64_t)record->tid);
    if (thread) {
        take_thread_record(sampler, thread, record);
    } else if (record->kind == PERF_STARTED) {
        const struct sampled_thread *parent =
            map_get(&sampler->thread_by_tid, (uint64_t)record->parent_tid);
        sampler_add_thread(sampler, record->tid, parent ? parent->name : sampler->process.name);
    }
}

static void drain(struct sampler *sampler)
{
    if (sampler->perf)
        perf_drain(sampler->perf, take_record, sampler);
    if (sampler->maps_are_stale && !sampler->awaits_exec)
        sampler_read_maps(sampler, &(struct error){0});
    sampler->maps_are_stale = false;
}

static void tick(struct sampler *sampler)
{
    const struct stack_wishes *wishes = &sampler->sampling->wishes;
    const int64_t now_ns = clock_now_ns();
    drain(sampler);
    if (sampler->awaits_exec || (wishes->on_cpu && !wishes->once))
        return;
    /* By index, and only those that are there now: draining adds threads. */
    for (size_t i = 0, count = sampler->threads.count, probes = 0; i < count; i++) {
        struct sampled_thread *thread = sampler->threads.items[i];
        const enum activity activity = thread->clock.activity;
        const bool may_be_blocked = activity == ACTIVITY_BLOCKED || activity == ACTIVITY_UNKNOWN;
        const bool needs_probe = may_be_blocked && !thread->exited && !thread->blocked_stack.count;
        if (needs_probe)
            blocked_probe(sampler, thread);
        if (!thread->exited &&
            !wallclock_tick(&thread->clock, now_ns, !thread->blocked_stack.count))
            sampler_count_blocked(sampler, thread);
        if (needs_probe && ++probes % PROBES_BETWEEN_DRAINS == 0)
            drain(sampler);
    }
}

static bool is_owed(const struct sampler *sampler)
{
    vec_each (thread, &sampler->threads)
        if ((*thread)->clock.owed)
            return true;
    return false;
}

static struct perf *open_events(const struct sampler *sampler, struct error *error)
{
    const struct sampling *sampling = sampler->sampling;
    return perf_attach(&sampler->process, period_of(sampling), !sampling->wishes.omits_kernel,
                       error);
}

/* The kernel takes our events off a process that execs a setuid program, as if it had exited. */
static void attach_again(struct sampler *sampler)
{
    struct error error;
    struct perf *perf = open_events(sampler, &error);
    if (!perf && error.kind != ERROR_DENIED)
        return;
    sampler->was_shut_out = !perf;
    sampling_tell(
        sampler->sampling,
        perf ? "the process ran a setuid program; a moment is missing"
             : "the process ran a setuid program, which ended the sampling; run with sudo");
    if (!perf)
        return;
    perf_close(sampler->perf);
    sampler->perf = perf;
    sampler->awaits_exec = false;
    sampler->maps_are_stale = true;
    code_map_forget_ranges(&sampler->code);
    sampler_discover_threads(sampler);
}

/* For a single look, where it has come to rest is better than no stack. */
static void look_at_latecomers(struct sampler *sampler)
{
    vec_each (slot, &sampler->threads) {
        struct sampled_thread *thread = *slot;
        if (thread->clock.owed && blocked_probe(sampler, thread) && !thread->exited) {
            thread->blocked_ticks += thread->clock.owed;
            thread->clock.owed = 0;
        }
    }
}

static void flush(struct sampler *sampler, bool final)
{
    if (!sampler->thread_by_tid.count && !sampler->was_shut_out &&
        process_is_present(sampler->process.id) && proc_live_thread(sampler->process.id.pid))
        attach_again(sampler);
    if (sampler->sampling->wishes.once)
        look_at_latecomers(sampler);
    const int64_t now_ns = clock_now_ns();
    const struct sampling *sampling = sampler->sampling;
    vec_each (thread, &sampler->threads)
        if (final || (int64_t)(*thread)->clock.owed * sampling->interval_ns > MAX_DEBT_NS)
            send_running(sampler, *thread, now_ns, false);
}

static bool take_stock(struct sampler *sampler, struct error *error)
{
    if (!process_is_present(sampler->process.id))
        return process_fail_gone(&sampler->process, error);
    sampler_discover_threads(sampler);
    return sampler->awaits_exec || sampler_read_maps(sampler, error);
}

/* Each file of code takes some, and the events may have left none. */
static bool check_descriptors(const struct sampler *sampler, struct error *error)
{
    struct rlimit limit;
    AUTO_CLOSE int lowest = copy_fd(STDERR_FILENO);
    return (lowest >= 0 && getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
            (rlim_t)lowest + 64 + 3 * sampler->code.ranges.count <= limit.rlim_cur) ||
           fail(error, ERROR_FAILED,
                "perf events would take too many descriptors; raise ulimit -n");
}

/* The events come before the maps and the threads, so that no change falls between them. */
static bool attach(struct sampler *sampler, struct error *error)
{
    /* They take the kernel a while to set up, and one look at a sleeping process needs none. */
    if (sampler->sampling->wishes.once && !sampler->awaits_exec) {
        bool is_asleep = true;
        if (!take_stock(sampler, error))
            return false;
        vec_each (thread, &sampler->threads)
            is_asleep &= blocked_probe(sampler, *thread);
        if (is_asleep)
            return true;
    }
    sampler->perf = open_events(sampler, error);
    return sampler->perf && check_descriptors(sampler, error) && take_stock(sampler, error) &&
           check_descriptors(sampler, error);
}

static void close_events(struct sampler *sampler)
{
    perf_close(sampler->perf);
}

const struct sampler_method by_perf = {attach, tick, drain, is_owed, flush, close_events};
