/* Perf events give a running thread's stack and every context switch. Nothing is ever stopped. */

#include "libcore/instruments/sampler/by_perf.h"
#include "libcore/base/shortage.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "libcore/instruments/sampler/blocked.h"
#include "libcore/linux/perf/open.h"
#include "libcore/linux/perf/perf.h"
#include "libcore/linux/proc/procfs.h"

enum { PROBES_BETWEEN_DRAINS = 16 };
#define MAX_PENDING_NS SECOND_NS
#define SAMPLE_TIMEOUT_NS (100 * MILLISECOND_NS)
#define CPU_WAIT_TIMEOUT_NS (600 * MILLISECOND_NS)
#define SAMPLE_POLL_NS (200 * MICROSECOND_NS)

/* That of the CPU clock. A tick is charged to the next stack, which must not be far off. */
static int64_t by_perf_period(const struct sampling *sampling)
{
    return sampling->options.on_cpu ? sampling->interval_ns
                                    : MIN(sampling->interval_ns, 10 * MILLISECOND_NS);
}

/* For CPU time alone, each firing of the thread's CPU clock counts, and no tick of ours. */
void by_perf_send_pending(const struct sampler *sampler, struct sampled_thread *thread,
                          int64_t time_ns, bool sampled)
{
    const struct sampling *sampling = sampler->sampling;
    const bool sees_all =
        !sampling->perf || sampling->options.counter || perf_samples_kernel(sampling->perf);
    const uint64_t expiries = thread->clock.expiries;
    struct tick_split split = wallclock_assign_pending(
        &thread->clock, time_ns, sees_all ? 0 : by_perf_period(sampling), sampled);
    const frame_list *stack = &thread->running_stack;
    if (sampling->options.on_cpu && !sampling->options.once)
        split = (struct tick_split){.seen = sampled,
                                    .unseen = thread->clock.expiries - expiries - sampled};
    if (stack->count == 0)
        split = (struct tick_split){.unseen = split.seen + split.unseen};
    sampler_send_running(sampler, thread, time_ns, stack->items, stack->count, split.seen);
    const struct frame not_seen = frame_of_pseudo(PSEUDO_RUNNING_UNSEEN);
    sampler_send_running(sampler, thread, time_ns, &not_seen, 1, split.unseen);
}

/* One that has begun since the last has had fewer. */
static void count_ticks(const struct sampler *sampler, struct sampled_thread *thread)
{
    const struct sampling *sampling = sampler->sampling;
    /* One look shows what a thread does now, and not what it has mostly done since we came. */
    if (sampling->options.once) {
        thread->clock.pending_ticks += !thread->blocked_stack.count;
        sampler_count_blocked(sampler, thread, thread->blocked_stack.count > 0);
        return;
    }
    const int64_t span_ns = MAX(sampling->tick_ns - thread->clock.ticked_ns, 0);
    const uint64_t ticks =
        MIN(sampling->ticks_due, (uint64_t)(span_ns / sampling->interval_ns) + 1);
    sampler_count_blocked(sampler, thread,
                          ticks - wallclock_tick(&thread->clock, sampling->tick_ns, ticks,
                                                 !thread->blocked_stack.count));
}

/* A thread that has only woken to try for the GIL has the stack that it had. */
static bool resume_gil_wait(const struct sampler *sampler, struct sampled_thread *thread)
{
    if (thread->gil_wait.switches &&
        unwinder_still_awaits_gil(&sampler->sampling->unwinder, sampler->followed, thread->tid,
                                  thread->gil_wait.switches))
        thread->blocked_stack.count = thread->gil_wait.depth;
    else
        thread->gil_wait.switches = 0;
    return thread->blocked_stack.count;
}

static void tick(struct sampler *sampler)
{
    struct sampling *sampling = sampler->sampling;
    if (sampler->awaits_exec || (sampling->options.on_cpu && !sampling->options.once))
        return;
    by_perf_refresh(sampler);
    /* By index, and only those that are there now: draining adds threads. */
    for (size_t i = 0, count = sampler->threads.count; i < count; i++) {
        struct sampled_thread *thread = sampler->threads.items[i];
        const enum activity activity = thread->clock.activity;
        const bool may_be_blocked = activity == ACTIVITY_BLOCKED || activity == ACTIVITY_UNKNOWN;
        const bool needs_probe = may_be_blocked && !thread->exited && !thread->blocked_stack.count;
        if (needs_probe && !resume_gil_wait(sampler, thread))
            blocked_probe(sampler, thread);
        if (!thread->exited)
            count_ticks(sampler, thread);
        if (needs_probe && ++sampling->probes % PROBES_BETWEEN_DRAINS == 0)
            by_perf_drain(sampling);
    }
}

static bool make_events(struct sampling *sampling, struct error *error)
{
    const struct stack_options *options = &sampling->options;
    if (!sampling->perf && counter_check(options->counter ?: counters, error))
        sampling->perf = perf_new(&(struct perf_request){
            .counter = options->counter ?: counters,
            .period = options->counter ? options->period : (uint64_t)by_perf_period(sampling),
            .with_kernel_stacks = !options->omits_kernel,
            .with_switches = !options->on_cpu || options->once,
            .with_children = options->children,
            .is_brief = options->once,
            .is_bursty = options->is_timed});
    return sampling->perf;
}

bool by_perf_attach_all(struct sampling *sampling, struct error *error)
{
    return make_events(sampling, error) && perf_attach_all(sampling->perf, sampling->cgroup, error);
}

void by_perf_follow_cpus(struct sampling *sampling)
{
    if (!sampling->perf || !perf_has_new_cpus(sampling->perf))
        return;
    AUTO_VEC pid_list pids = {0};
    vec_each (slot, &sampling->samplers) {
        struct sampler *sampler = *slot;
        if (!process_is_present(sampler->process.id))
            continue;
        vec_push(&pids, sampler->process.id.pid);
        if (sampler->method == &by_perf)
            by_perf_recheck_threads(sampler);
        sampler->followed->is_stale = true;
    }
    sampling_notify(sampling, perf_attach_new_cpus(sampling->perf, &pids));
}

/* Each thread begins a period afresh, so that a short life may give no sample. */
static void check_coverage(struct sampling *sampling, struct perf_totals totals)
{
    enum { NOTABLE_PERCENT = 10, FEWEST_MISSED = 20 };
    const bool by_time = !sampling->options.counter;
    const uint64_t counted = totals.counted / (by_time ? (uint64_t)sampling->interval_ns : 1);
    const uint64_t lost = totals.lost * (by_time ? 1 : sampling->options.period ?: counted);
    const uint64_t missed = counted - MIN(counted, sampling->sent_weight + lost);
    AUTO_BUFFER struct buffer text = {0};
    if (missed < FEWEST_MISSED || missed * 100 < counted * NOTABLE_PERCENT)
        return;
    buffer_printf(&text,
                  "%.0f%% of %s gave no sample, as happens with threads that live briefly; try %s",
                  100.0 * (double)missed / (double)counted, by_time ? "the CPU time" : "the events",
                  !sampling->options.is_timed ? "a shorter interval"
                  : by_time                   ? "a shorter --interval, or --cgroup"
                                              : "a --period, or --cgroup");
    sampling_notify(sampling, buffer_text(&text));
}

void by_perf_report_totals(struct sampling *sampling)
{
    if (!sampling->perf)
        return;
    const struct perf_totals totals = perf_read_totals(sampling->perf);
    if (totals.unreported)
        event_send(sampling->sink,
                   (struct event){.kind = EVENT_LOST,
                                  .time_ns = clock_now_ns() + sampling->epoch_offset_ns,
                                  .count = totals.unreported});
    if (sampling->options.on_cpu && !sampling->options.once && !sampling->is_wide)
        check_coverage(sampling, totals);
    sampling->sent_weight = 0;
}

static bool open_events(const struct sampler *sampler, struct error *error)
{
    return make_events(sampler->sampling, error) &&
           perf_attach(sampler->sampling->perf, &sampler->process, error);
}

/* The kernel takes our events off a process that execs a setuid program, as if it had exited. */
static void attach_again(struct sampler *sampler)
{
    struct error error;
    const bool is_attached = open_events(sampler, &error);
    if (!is_attached && error.kind != ERROR_DENIED)
        return;
    sampler->is_denied_by_setuid = !is_attached;
    sampling_notify(
        sampler->sampling,
        is_attached ? "the process ran a setuid program; a moment is missing"
                    : "the process ran a setuid program, which ended the sampling; run with sudo");
    if (!is_attached)
        return;
    sampler->awaits_exec = false;
    process_set_note_exec(&sampler->sampling->unwinder.processes, sampler->process.id.pid);
    sampler->followed->is_stale = true;
    sampler_discover_threads(sampler);
}

/* Where blocked threads do not count, no probe finds out that one has gone. */
static void end_vanished_threads(struct sampler *sampler)
{
    struct task_stat stat;
    vec_each (slot, &sampler->threads) {
        struct sampled_thread *thread = *slot;
        if ((thread->may_have_ended || thread->has_left) && !thread->exited &&
            (!proc_read_status(sampler->process.id.pid, thread->tid, &stat) || task_is_dead(&stat)))
            sampler_end_thread(sampler, thread);
        thread->may_have_ended = false;
    }
}

/* For a single look, where it has come to rest is better than no stack. */
static void probe_pending_threads(struct sampler *sampler)
{
    vec_each (slot, &sampler->threads) {
        struct sampled_thread *thread = *slot;
        if (thread->clock.pending_ticks && blocked_probe(sampler, thread) && !thread->exited) {
            thread->blocked_ticks += thread->clock.pending_ticks;
            thread->clock.pending_ticks = 0;
        }
    }
}

/* Without privilege, a thread that is on a CPU and gives no sample is in the kernel. */
static bool awaits_sample(const struct sampler *sampler, int64_t waited_ns)
{
    return vec_any(thread, &sampler->threads,
                   (*thread)->clock.pending_ticks &&
                       (waited_ns < SAMPLE_TIMEOUT_NS ||
                        (*thread)->clock.activity != ACTIVITY_ON_CPU ||
                        perf_samples_kernel(sampler->sampling->perf)));
}

void by_perf_await_last_stacks(struct sampling *sampling)
{
    const int64_t began_ns = clock_now_ns();
    for (int64_t waited_ns = 0; sampling->perf && waited_ns < CPU_WAIT_TIMEOUT_NS;
         waited_ns = clock_now_ns() - began_ns) {
        by_perf_drain(sampling);
        vec_each (sampler, &sampling->samplers)
            probe_pending_threads(*sampler);
        if (!vec_any(sampler, &sampling->samplers, awaits_sample(*sampler, waited_ns)))
            return;
        usleep(SAMPLE_POLL_NS / MICROSECOND_NS);
    }
}

static void flush(struct sampler *sampler, bool final)
{
    if (!sampler->thread_by_tid.count && !sampler->is_denied_by_setuid &&
        !sampler->sampling->is_wide && process_is_present(sampler->process.id) &&
        proc_live_thread(sampler->process.id.pid))
        attach_again(sampler);
    if (sampler->sampling->options.on_cpu && !sampler->sampling->options.once)
        end_vanished_threads(sampler);
    const int64_t now_ns = clock_now_ns();
    vec_each (thread, &sampler->threads)
        if (!(*thread)->exited &&
            (final || ((*thread)->clock.pending_ticks &&
                       now_ns - (*thread)->clock.pending_since_ns > MAX_PENDING_NS)))
            by_perf_send_pending(sampler, *thread, now_ns, false);
}

static bool read_threads_and_maps(struct sampler *sampler, struct error *error)
{
    if (!process_is_present(sampler->process.id))
        return process_fail_gone(&sampler->process, error);
    sampler_discover_threads(sampler);
    return sampler->awaits_exec || sampler_read_maps(sampler, error);
}

/* A file of code takes up to this many at once. With fewer left, one may have gone without. */
bool by_perf_check_descriptors(struct error *error)
{
    int fds[4], reason = 0;
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        if ((fds[i] = eventfd(0, EFD_CLOEXEC)) < 0)
            reason = errno;
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        close_fd(&fds[i]);
    return !is_shortage(reason) || perf_fail(reason, NULL, error);
}

static bool is_running(const struct sampler *sampler, const struct sampled_thread *thread)
{
    struct task_position position;
    return proc_read_position(sampler->process.id.pid, thread->tid, &position) && position.running;
}

/*
 * The events come before the maps and the threads, so that no change falls between them. But they
 * take the kernel a while to set up, and one look at a sleeping process needs none.
 */
static bool attach(struct sampler *sampler, struct error *error)
{
    const bool may_do_without = sampler->sampling->options.once && !sampler->awaits_exec;
    if (may_do_without)
        sampler_discover_threads(sampler);
    if (may_do_without && !vec_any(thread, &sampler->threads, is_running(sampler, *thread))) {
        if (!read_threads_and_maps(sampler, error))
            return false;
        if (!vec_any(thread, &sampler->threads, !blocked_probe(sampler, *thread)))
            return true;
    }
    return open_events(sampler, error) && read_threads_and_maps(sampler, error);
}

const struct sampler_method by_perf = {.attach = attach, .tick = tick, .flush = flush};
