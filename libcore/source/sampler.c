#include "libcore/source/sampler.h"

#include <errno.h>

#include "libcore/base/clock.h"
#include "libcore/base/text.h"
#include "libcore/collect/arch.h"
#include "libcore/collect/perf.h"
#include "libcore/model/wallclock.h"
#include "libcore/source/code_tracker.h"
#include "libcore/symbol/unwind.h"

enum { PROBES_BETWEEN_DRAINS = 16, MAX_BLOCKED_DEBT = 16 };
#define MAX_DEBT_NS SECOND_NS

typedef VEC(struct frame) frame_list;

struct thread {
    pid_t tid;
    char name[TASK_NAME_SIZE];
    bool exited;
    struct wallclock clock;
    frame_list running_stack; /* the latest, if any */
    frame_list blocked_stack; /* empty unless it is known to be blocked there still */
    uint64_t blocked_ticks;   /* not sent yet; without a stack, owed to the next that is read */
};

struct sampler {
    struct event_sink sink;
    struct code_tracker code;
    struct perf *perf;
    int64_t interval_ns;
    bool awaits_exec, told_of_denial, was_shut_out, maps_are_stale;
    uint64_t ticks; /* not sent yet */
    VEC(struct thread *) threads;
    struct map thread_by_tid; /* without those that have exited */
    struct remote_window window;
    struct frame frames[MAX_STACK_FRAMES];
};

static pid_t pid_of(const struct sampler *sampler)
{
    return sampler->code.process.id.pid;
}

static void set_stack(frame_list *stack, const struct frame *frames, size_t depth)
{
    vec_reserve(stack, depth);
    memcpy(stack->items, frames, depth * sizeof *frames);
    stack->count = depth;
}

static void send_sample(const struct sampler *sampler, const struct thread *thread,
                        struct sample sample)
{
    if (sample.weight)
        event_send(sampler->sink, (struct event){.kind = EVENT_SAMPLE,
                                                 .time_ns = clock_read_ns(CLOCK_REALTIME),
                                                 .pid = pid_of(sampler),
                                                 .tid = thread->tid,
                                                 .sample = sample});
}

static void send_blocked(const struct sampler *sampler, struct thread *thread)
{
    const frame_list *stack = &thread->blocked_stack;
    const struct frame not_seen = frame_of_remark(REMARK_BLOCKED_UNSEEN);
    send_sample(sampler, thread,
                (struct sample){stack->count ? stack->items : &not_seen, MAX(stack->count, 1),
                                thread->blocked_ticks, false});
    thread->blocked_ticks = 0;
}

static void forget_blocked(const struct sampler *sampler, struct thread *thread)
{
    if (thread->blocked_stack.count)
        send_blocked(sampler, thread);
    thread->blocked_stack.count = 0;
}

static void send_running(const struct sampler *sampler, struct thread *thread, int64_t time_ns,
                         bool sampled)
{
    const int64_t period_ns = perf_samples_kernel(sampler->perf) ? 0 : sampler->interval_ns;
    struct payment payment = wallclock_settle(&thread->clock, time_ns, period_ns, sampled);
    const frame_list *stack = &thread->running_stack;
    const struct frame not_seen = frame_of_remark(REMARK_RUNNING_UNSEEN);
    if (stack->count == 0)
        payment = (struct payment){.unseen = payment.seen + payment.unseen};
    send_sample(sampler, thread, (struct sample){stack->items, stack->count, payment.seen, true});
    send_sample(sampler, thread, (struct sample){&not_seen, 1, payment.unseen, true});
}

static void rename_thread(const struct sampler *sampler, struct thread *thread, const char *name)
{
    text_copy(thread->name, sizeof thread->name, name);
    event_send(sampler->sink, (struct event){.kind = EVENT_THREAD,
                                             .pid = pid_of(sampler),
                                             .tid = thread->tid,
                                             .text = thread->name});
}

static struct thread *add_thread(struct sampler *sampler, pid_t tid, const char *name)
{
    struct thread *thread = NEW(struct thread, .tid = tid);
    map_put(&sampler->thread_by_tid, (uint64_t)tid)->pointer = thread;
    rename_thread(sampler, thread, name);
    return *vec_push(&sampler->threads, thread);
}

static void end_thread(struct sampler *sampler, struct thread *thread)
{
    send_blocked(sampler, thread);
    send_running(sampler, thread, clock_now_ns(), false);
    thread->exited = true;
    map_remove(&sampler->thread_by_tid, (uint64_t)thread->tid);
}

static void free_thread(struct thread *thread)
{
    vec_free(&thread->running_stack);
    vec_free(&thread->blocked_stack);
    free(thread);
}

static void discover_threads(struct sampler *sampler)
{
    pid_list tids = {0};
    struct task_stat stat;
    proc_list_threads(pid_of(sampler), &tids);
    vec_each (tid, &tids)
        if (!map_find(&sampler->thread_by_tid, (uint64_t)*tid) &&
            proc_read_stat(pid_of(sampler), *tid, &stat) && !task_is_dead(&stat))
            add_thread(sampler, *tid, stat.name);
    vec_free(&tids);
}

/* After an exec or a loss, nothing that we knew of any thread can be relied on. */
static void doubt_everything(struct sampler *sampler)
{
    vec_each (thread, &sampler->threads) {
        forget_blocked(sampler, *thread);
        (*thread)->clock.activity = ACTIVITY_UNKNOWN;
    }
    discover_threads(sampler);
}

static void take_sample(struct sampler *sampler, struct thread *thread,
                        const struct perf_record *record)
{
    if (thread->clock.activity == ACTIVITY_UNKNOWN)
        wallclock_switch(&thread->clock, ACTIVITY_ON_CPU, record->time_ns, record->cpu);
    if (thread->clock.owed && record->registers.abi) {
        struct memory_copy copy = record->stack;
        const struct memory memory = memory_of_copy(&copy);
        const size_t depth =
            unwind(&sampler->code.map, record->registers, &memory, sampler->frames);
        set_stack(&thread->running_stack, sampler->frames, depth);
    }
    send_running(sampler, thread, record->time_ns, true);
}

static void take_thread_record(struct sampler *sampler, struct thread *thread,
                               const struct perf_record *record)
{
    static const enum activity activities[] = {[PERF_SWITCHED_IN] = ACTIVITY_ON_CPU,
                                               [PERF_PREEMPTED] = ACTIVITY_PREEMPTED,
                                               [PERF_BLOCKED] = ACTIVITY_BLOCKED};
    if (record->kind == PERF_SAMPLED) {
        take_sample(sampler, thread, record);
    } else if (record->kind == PERF_EXITED) {
        end_thread(sampler, thread);
    } else if (record->kind == PERF_RENAMED || record->kind == PERF_EXECUTED) {
        rename_thread(sampler, thread, record->name);
    } else if (record->kind < COUNT_OF(activities)) {
        wallclock_switch(&thread->clock, activities[record->kind], record->time_ns, record->cpu);
        forget_blocked(sampler, thread);
    }
}

static void take_record(void *context, const struct perf_record *record)
{
    struct sampler *sampler = context;
    if (record->kind == PERF_DROPPED) {
        event_send(sampler->sink, (struct event){.kind = EVENT_LOST, .count = record->dropped});
        sampler->maps_are_stale = true;
        doubt_everything(sampler);
        return;
    }
    if (record->kind == PERF_MAPPED)
        code_tracker_add(&sampler->code, record->tid, &record->region);
    if (record->kind == PERF_EXECUTED) {
        sampler->awaits_exec = false;
        code_map_forget_ranges(&sampler->code.map);
        doubt_everything(sampler);
    }
    struct thread *thread = map_get(&sampler->thread_by_tid, (uint64_t)record->tid);
    if (thread) {
        take_thread_record(sampler, thread, record);
    } else if (record->kind == PERF_STARTED) {
        const struct thread *parent =
            map_get(&sampler->thread_by_tid, (uint64_t)record->parent_tid);
        add_thread(sampler, record->tid, (parent ? parent->name : sampler->code.process.name));
    }
}

void sampler_drain(struct sampler *sampler)
{
    perf_drain(sampler->perf, take_record, sampler);
    if (sampler->maps_are_stale && !sampler->awaits_exec)
        code_tracker_read_maps(&sampler->code, &(struct error){0});
    sampler->maps_are_stale = false;
}

static void tell_of_denial(struct sampler *sampler)
{
    if (!sampler->told_of_denial)
        event_send(sampler->sink,
                   (struct event){.kind = EVENT_NOTICE,
                                  .text = "blocked threads may not be read, as under Yama's "
                                          "ptrace_scope; run with sudo for their stacks"});
    sampler->told_of_denial = true;
}

/* A thread whose position cannot be had, or that has no user side, as io_uring's have none. */
static void probe_state(struct sampler *sampler, struct thread *thread)
{
    const struct frame unreadable = frame_of_remark(REMARK_BLOCKED_UNSEEN);
    struct task_stat stat;
    if (!proc_read_stat(pid_of(sampler), thread->tid, &stat) || task_is_dead(&stat))
        end_thread(sampler, thread);
    else if (stat.state != 'R')
        set_stack(&thread->blocked_stack, &unreadable, 1);
}

/* Sets the blocked stack, unless the thread is running or ran while it was read. */
static void probe(struct sampler *sampler, struct thread *thread)
{
    struct task_position position, afterwards;
    const bool readable = proc_read_position(pid_of(sampler), thread->tid, &position);
    if (!readable && (errno == EPERM || errno == EACCES))
        tell_of_denial(sampler);
    if (readable && position.running)
        return;
    if (!readable || !position.sp) {
        probe_state(sampler, thread);
        return;
    }
    const bool compat = code_tracker_is_compat(&sampler->code, position.pc);
    const struct memory memory = memory_of_thread(&sampler->window, thread->tid);
    const size_t depth = unwind(&sampler->code.map, arch_registers_from_position(&position, compat),
                                &memory, sampler->frames);
    if (proc_read_position(pid_of(sampler), thread->tid, &afterwards) &&
        proc_position_equal(&position, &afterwards))
        set_stack(&thread->blocked_stack, sampler->frames, depth);
}

static void sweep_exited(struct sampler *sampler)
{
    size_t kept = 0;
    vec_each (thread, &sampler->threads) {
        if ((*thread)->exited)
            free_thread(*thread);
        else
            sampler->threads.items[kept++] = *thread;
    }
    sampler->threads.count = kept;
}

static void count_tick(const struct sampler *sampler, struct thread *thread, int64_t now_ns)
{
    const bool has_stack = thread->blocked_stack.count;
    thread->blocked_ticks += !wallclock_tick(&thread->clock, now_ns, !has_stack);
    /* Its sleeps are too short to catch, and must not be charged to some long one later. */
    if (!has_stack && thread->blocked_ticks > MAX_BLOCKED_DEBT)
        send_blocked(sampler, thread);
}

void sampler_tick(struct sampler *sampler)
{
    const int64_t now_ns = clock_now_ns();
    sampler_drain(sampler);
    if (sampler->awaits_exec)
        return;
    /* By index, and only those that are there now: draining adds threads. */
    for (size_t i = 0, count = sampler->threads.count, probes = 0; i < count; i++) {
        struct thread *thread = sampler->threads.items[i];
        const enum activity activity = thread->clock.activity;
        const bool may_be_blocked = activity == ACTIVITY_BLOCKED || activity == ACTIVITY_UNKNOWN;
        const bool needs_probe = may_be_blocked && !thread->exited && !thread->blocked_stack.count;
        if (needs_probe)
            probe(sampler, thread);
        if (!thread->exited)
            count_tick(sampler, thread, now_ns);
        if (needs_probe && ++probes % PROBES_BETWEEN_DRAINS == 0)
            sampler_drain(sampler);
    }
    if (sampler->threads.count != sampler->thread_by_tid.count)
        sweep_exited(sampler);
    sampler->ticks += sampler->threads.count > 0;
}

/* The kernel takes our events off a process that execs a setuid program, as if it had exited. */
static void attach_again(struct sampler *sampler)
{
    struct error error;
    struct perf *perf = perf_attach(&sampler->code.process, sampler->interval_ns, &error);
    if (!perf && error.kind != ERROR_DENIED)
        return;
    sampler->was_shut_out = !perf;
    event_send(sampler->sink,
               (struct event){.kind = EVENT_NOTICE,
                              .text = perf ? "the process ran a setuid program; a moment is missing"
                                           : "the process ran a setuid program, which ended the "
                                             "sampling; run with sudo"});
    if (!perf)
        return;
    perf_close(sampler->perf);
    sampler->perf = perf;
    sampler->awaits_exec = false;
    sampler->maps_are_stale = true;
    code_map_forget_ranges(&sampler->code.map);
    discover_threads(sampler);
}

void sampler_flush(struct sampler *sampler, bool final)
{
    if (!sampler->thread_by_tid.count && !sampler->was_shut_out &&
        process_is_present(sampler->code.process.id) && proc_live_thread(pid_of(sampler)))
        attach_again(sampler);
    const int64_t now_ns = clock_now_ns();
    vec_each (slot, &sampler->threads) {
        struct thread *thread = *slot;
        if (final || thread->blocked_stack.count)
            send_blocked(sampler, thread);
        if (final || (int64_t)thread->clock.owed * sampler->interval_ns > MAX_DEBT_NS)
            send_running(sampler, thread, now_ns, false);
    }
    event_send(sampler->sink, (struct event){.kind = EVENT_TICKS,
                                             .time_ns = clock_read_ns(CLOCK_REALTIME),
                                             .count = sampler->ticks});
    sampler->ticks = 0;
}

static bool attach(struct sampler *sampler, struct error *error)
{
    /* The events come before the maps and the threads, so that no change falls between them. */
    if (!code_tracker_check_access(&sampler->code, error))
        return false;
    sampler->perf = perf_attach(&sampler->code.process, sampler->interval_ns, error);
    if (!sampler->perf)
        return false;
    if (!process_is_present(sampler->code.process.id))
        return process_fail_gone(&sampler->code.process, error);
    discover_threads(sampler);
    return sampler->awaits_exec || code_tracker_read_maps(&sampler->code, error);
}

struct sampler *sampler_open(const struct process_label *process, bool awaits_exec,
                             int64_t interval_ns, struct event_sink sink, struct error *error)
{
    struct sampler *sampler = alloc_zeroed(1, sizeof *sampler);
    sampler->sink = sink;
    sampler->interval_ns = interval_ns;
    sampler->awaits_exec = awaits_exec;
    code_tracker_init(&sampler->code, process, sink);
    if (attach(sampler, error))
        return sampler;
    sampler_close(sampler);
    return NULL;
}

void sampler_close(struct sampler *sampler)
{
    perf_close(sampler->perf);
    code_tracker_free(&sampler->code);
    vec_each (thread, &sampler->threads)
        free_thread(*thread);
    vec_free(&sampler->threads);
    map_free(&sampler->thread_by_tid);
    free(sampler);
}
