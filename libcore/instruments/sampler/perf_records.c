/* What perf's records say of processes and threads: their starts, code, samples and ends. */

#include "libcore/base/text.h"
#include "libcore/instruments/sampler/by_perf.h"
#include "libcore/instruments/sampler/running_stack.h"
#include "libcore/linux/perf/perf.h"
#include "libcore/linux/proc/maps.h"

void by_perf_recheck_threads(struct sampler *sampler)
{
    vec_each (thread, &sampler->threads) {
        sampler_forget_blocked(sampler, *thread);
        (*thread)->clock.activity = ACTIVITY_UNKNOWN;
        (*thread)->gil_wait.switches = 0;
        (*thread)->may_have_ended = true;
    }
}

/* Only when they are needed, and not too often: or one loss would lead to the next. */
void by_perf_refresh(struct sampler *sampler)
{
    if (!sampler->followed->is_stale || sampler->awaits_exec ||
        !time_budget_begin(&sampler->rereading))
        return;
    sampler_discover_threads(sampler);
    sampler_read_maps(sampler, &(struct error){0});
    time_budget_end(&sampler->rereading);
}

static void read_stack(struct sampler *sampler, struct sampled_thread *thread,
                       const struct perf_record *record)
{
    by_perf_refresh(sampler);
    running_stack_add_plans(sampler->sampling);
    sampler_keep_stack(sampler, thread, running_stack_capture(sampler, thread, record), true);
}

static bool is_outdated(const struct sampler *sampler, const struct perf_record *sample)
{
    struct perf *perf = sampler->sampling->perf;
    return sampler->followed->runtimes && (perf_look_ahead(perf, sample, PERF_SAMPLED) ||
                                           perf_look_ahead(perf, sample, PERF_BLOCKED));
}

static void take_sample(struct sampler *sampler, struct sampled_thread *thread,
                        const struct perf_record *record)
{
    const struct stack_options *options = &sampler->sampling->options;
    const frame_list *stack = &thread->running_stack;
    thread->cpu = record->cpu + 1;
    if (thread->clock.activity == ACTIVITY_UNKNOWN)
        wallclock_switch(&thread->clock, ACTIVITY_ON_CPU, record->time_ns, record->cpu);
    if (sampler->awaits_exec)
        return;
    /* One that the thread has left behind may no longer get its runtime's frames. */
    if (options->once && is_outdated(sampler, record))
        return;
    if (thread->clock.pending_ticks || options->on_cpu)
        read_stack(sampler, thread, record);
    if (options->counter)
        sampler_send_running(sampler, thread, record->time_ns, stack->items, stack->count,
                             record->period);
    else
        by_perf_send_pending(sampler, thread, record->time_ns, true);
}

/* On whole CPUs a thread goes on giving samples after it has said that it is ending. */
static void take_thread_record(struct sampler *sampler, struct sampled_thread *thread,
                               const struct perf_record *record)
{
    static const enum activity activities[] = {[PERF_SWITCHED_IN] = ACTIVITY_ON_CPU,
                                               [PERF_PREEMPTED] = ACTIVITY_PREEMPTED,
                                               [PERF_BLOCKED] = ACTIVITY_BLOCKED};
    if (record->kind == PERF_SAMPLED) {
        take_sample(sampler, thread, record);
    } else if (record->kind == PERF_EXITED && sampler->sampling->is_wide) {
        thread->has_left = true;
    } else if (record->kind == PERF_EXITED) {
        by_perf_send_pending(sampler, thread, record->time_ns, false);
        sampler_end_thread(sampler, thread);
    } else if (record->kind == PERF_RENAMED) {
        sampler_rename_thread(sampler, thread, record->name);
    } else if (record->kind < COUNT_OF(activities) && activities[record->kind]) {
        wallclock_switch(&thread->clock, activities[record->kind], record->time_ns, record->cpu);
        sampler_forget_blocked(sampler, thread);
    }
}

static void take_exec(struct sampler *sampler, const struct perf_record *record)
{
    struct sampled_thread *thread = map_get(&sampler->thread_by_tid, (uint64_t)record->tid);
    sampler->awaits_exec = false;
    text_copy(sampler->process.name, sizeof sampler->process.name, record->name);
    process_set_note_exec(&sampler->sampling->unwinder.processes, record->pid);
    by_perf_recheck_threads(sampler);
    sampler_send_exit(sampler, record->tid);
    sampler_send_exit(sampler, 0);
    if (thread) {
        thread->has_left = false;
        sampler_rename_thread(sampler, thread, record->name);
    } else {
        sampler_add_thread(sampler, record->tid, record->name);
    }
}

/* Its threads and its code are learnt from the records that follow. */
static struct sampler *add_process(struct sampling *sampling, pid_t pid, const char *name)
{
    struct process_label process = {.id = {.pid = pid}};
    struct task_stat stat;
    if (pid && proc_read_stat(pid, pid, &stat))
        process.id = stat.id;
    text_copy(process.name, sizeof process.name, name);
    return sampler_new(sampling, &process);
}

struct sampler *by_perf_adopt(struct sampling *sampling, pid_t pid)
{
    char name[TASK_NAME_SIZE];
    if (!pid || !proc_live_thread(pid) || !proc_read_name(pid, 0, name))
        return NULL;
    struct sampler *sampler = add_process(sampling, pid, name);
    struct error error;
    const struct read_result access = maps_check_access(&sampling->unwinder.modules.reader, pid);
    sampler->followed->is_unreadable = access.blocked;
    if (access.blocked) {
        process_fail_read(&sampler->process, "the stacks", &access, &error);
        sampling_notify(sampling, error.text);
        sampler->method = sampling->options.on_cpu ? &by_perf : &from_outside;
    } else if (!sampler_read_maps(sampler, &error) && error.kind == ERROR_DENIED) {
        sampling_notify(sampling, "the mappings of some processes may not be read, so their stacks "
                                  "are cut; run with sudo");
    }
    sampler_discover_threads(sampler);
    by_perf_recheck_threads(sampler);
    return sampler;
}

static void take_start(struct sampling *sampling, struct sampler *sampler,
                       const struct perf_record *record)
{
    const struct sampler *origin = map_get(&sampling->sampler_by_pid, (uint64_t)record->parent_pid);
    const struct sampled_thread *parent =
        origin ? map_get(&origin->thread_by_tid, (uint64_t)record->parent_tid) : NULL;
    struct sampled_thread *former =
        sampler ? map_get(&sampler->thread_by_tid, (uint64_t)record->tid) : NULL;
    if ((former && !former->has_left) || !origin || (!sampler && !sampling->options.children))
        return;
    if (former)
        sampler_end_thread(sampler, former);
    sampler = sampler ?: add_process(sampling, record->pid, origin->process.name);
    if (sampler != origin) {
        sampler_send_exit(sampler, 0);
        process_set_note_fork(&sampling->unwinder.processes, record->pid, record->parent_pid);
    }
    sampler_add_thread(sampler, record->tid, parent ? parent->name : origin->process.name);
}

/* The first that we hear of one that was there before us, or whose start was lost. */
static struct sampler *add_unknown_process(struct sampling *sampling,
                                           const struct perf_record *record)
{
    if (record->kind == PERF_EXECUTED)
        return add_process(sampling, record->pid, record->name);
    if (record->kind != PERF_SAMPLED)
        return NULL;
    struct sampler *sampler = by_perf_adopt(sampling, record->pid);
    if (!sampler && sampling->options.on_cpu)
        sampler = add_process(sampling, record->pid, record->pid ? "[exited]" : "[no pid]");
    return sampler;
}

static struct sampled_thread *find_thread(struct sampler *sampler, const struct perf_record *record)
{
    struct sampled_thread *thread = map_get(&sampler->thread_by_tid, (uint64_t)record->tid);
    char name[TASK_NAME_SIZE];
    if (thread || record->kind != PERF_SAMPLED || !sampler->sampling->options.on_cpu)
        return thread;
    const bool is_named = record->pid && proc_read_name(record->pid, record->tid, name);
    thread = sampler_add_thread(sampler, record->tid, is_named ? name : sampler->process.name);
    thread->may_have_ended = record->pid;
    return thread;
}

static void take_loss(struct sampling *sampling, const struct perf_record *record)
{
    event_send(sampling->sink,
               (struct event){.kind = EVENT_LOST,
                              .time_ns = record->time_ns + sampling->epoch_offset_ns,
                              .count = record->dropped});
    vec_each (sampler, &sampling->samplers) {
        (*sampler)->followed->is_stale = (*sampler)->process.id.pid;
        if ((*sampler)->method == &by_perf && (*sampler)->process.id.pid)
            by_perf_recheck_threads(*sampler);
    }
}

static void take_record(void *context, const struct perf_record *record)
{
    struct sampling *sampling = context;
    if (record->kind == PERF_DROPPED) {
        take_loss(sampling, record);
        return;
    }
    if (record->kind == PERF_THROTTLED) {
        sampling_notify(sampling, "the kernel has held samples back, since they came faster than "
                                  "kernel.perf_event_max_sample_rate allows");
        return;
    }
    struct sampler *sampler = map_get(&sampling->sampler_by_pid, (uint64_t)record->pid);
    if (!sampler && sampling->options.children)
        sampler = add_unknown_process(sampling, record);
    if (record->kind == PERF_STARTED)
        take_start(sampling, sampler, record);
    if (!sampler || sampler->method != &by_perf)
        return;
    if (record->kind == PERF_MAPPED)
        process_set_note_mmap(&sampling->unwinder.processes, record->pid, record->tid,
                              &record->region);
    if (record->kind == PERF_EXECUTED)
        take_exec(sampler, record);
    struct sampled_thread *thread = find_thread(sampler, record);
    if (thread)
        take_thread_record(sampler, thread, record);
}

void by_perf_drain(struct sampling *sampling)
{
    if (!sampling->perf)
        return;
    perf_drain(sampling->perf, take_record, sampling);
    running_stack_add_plans(sampling);
}
