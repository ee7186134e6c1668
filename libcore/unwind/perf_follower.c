#include "libcore/unwind/perf_follower.h"

#include <unistd.h>

#include "libcore/linux/proc/procfs.h"
#include "libcore/process/process_walk.h"

void perf_follower_init(struct perf_follower *follower, struct trace_writer *writer)
{
    follower->writer = writer;
    unwinder_init(&follower->unwinder, writer->sink, REPORTS_ALL,
                  (struct time_budget){.percent = 10, .burst_ns = SECOND_NS / 10});
}

static void add_from_proc(struct process_set *set, pid_t pid)
{
    process_set_read_maps(set, process_set_find_or_add(set, pid));
}

static bool attach_all(struct perf_follower *follower, struct error *error)
{
    AUTO_VEC pid_list pids = {0};
    if (!perf_attach_all(follower->perf, NULL, error))
        return false;
    proc_list("/proc", &pids);
    vec_each (pid, &pids)
        add_from_proc(&follower->unwinder.processes, *pid);
    perf_follower_offer_plans(follower);
    return true;
}

bool perf_follower_attach(struct perf_follower *follower, struct perf *perf,
                          const pid_list *targets, struct error *error)
{
    struct process_set *set = &follower->unwinder.processes;
    AUTO_WALK struct process_walk walk = {0};
    follower->perf = perf;
    if (!targets->count)
        return attach_all(follower, error);
    process_walk_exclude(&walk, getpid());
    vec_each (target, targets)
        process_walk_add(&walk, *target);
    for (pid_t pid; (pid = process_walk_next(&walk));) {
        struct process_label process = {.id.pid = pid};
        const bool is_known = process_set_find(set, pid);
        proc_read_name(pid, 0, process.name);
        if (!is_known && perf_attach(perf, &process, error))
            add_from_proc(set, pid);
        else if (is_known || error->kind == ERROR_GONE)
            process_walk_prune(&walk);
        else
            return false;
    }
    perf_follower_offer_plans(follower);
    return set->by_pid.count;
}

void perf_follower_attach_again(struct perf_follower *follower, pid_t pid)
{
    process_set_remove(&follower->unwinder.processes, pid);
    perf_follower_attach(follower, follower->perf, &(pid_list){.items = &pid, .count = 1},
                         &(struct error){0});
}

static void note_loss(struct process_set *set)
{
    map_each (slot, &set->by_pid) {
        struct followed_process *process = slot->value.pointer;
        process->is_stale = process->has_lost_thread = true;
    }
}

void perf_follower_take(struct perf_follower *follower, const struct perf_record *record)
{
    struct process_set *set = &follower->unwinder.processes;
    struct followed_process *known = process_set_find(set, record->pid);
    /* What was read from /proc after a fork is more recent than the parent's. */
    if (record->kind == PERF_STARTED && record->pid != record->parent_pid &&
        !(known && known->read_ns > record->time_ns))
        process_set_note_fork(set, record->pid, record->parent_pid);
    else if (record->kind == PERF_EXECUTED)
        process_set_note_exec(set, record->pid);
    else if (record->kind == PERF_MAPPED && known)
        process_set_note_mmap(set, record->pid, record->tid, &record->region);
    else if (record->kind == PERF_EXITED && known)
        known->has_lost_thread = true;
    else if (record->kind == PERF_DROPPED)
        note_loss(set);
    perf_follower_offer_plans(follower);
}

void perf_follower_offer_plans(struct perf_follower *follower)
{
    if (follower->plans.take)
        unwinder_offer_plans(&follower->unwinder, follower->plans);
}

static void follow_cpus(struct perf_follower *follower)
{
    struct process_set *set = &follower->unwinder.processes;
    if (!follower->perf || !perf_has_new_cpus(follower->perf))
        return;
    AUTO_VEC pid_list pids = {0};
    map_each (slot, &set->by_pid)
        if (!((const struct followed_process *)slot->value.pointer)->gone_ns)
            vec_push(&pids, (pid_t)slot->key);
    const char *notice = perf_attach_new_cpus(follower->perf, &pids);
    if (notice != follower->cpu_notice)
        event_notify(follower->writer->sink, "%s", notice);
    follower->cpu_notice = notice;
    note_loss(set);
}

void perf_follower_sweep(struct perf_follower *follower)
{
    struct process_set *set = &follower->unwinder.processes;
    AUTO_VEC pid_list gone = {0};
    follow_cpus(follower);
    map_each (slot, &set->by_pid) {
        struct followed_process *process = slot->value.pointer;
        if (process->gone_ns && process->gone_ns < follower->writer->now_ns)
            vec_push(&gone, process->id.pid);
        else if (process->has_lost_thread && !process->gone_ns &&
                 !proc_live_thread(process->id.pid))
            process->gone_ns = clock_now_ns();
        if (process->has_new_stacks)
            process_set_find_jit_map(set, process);
        process->has_lost_thread = process->has_new_stacks = false;
    }
    vec_each (pid, &gone)
        process_set_remove(set, *pid);
}

struct followed_process *perf_follower_find(struct perf_follower *follower, pid_t pid)
{
    struct followed_process *process = process_set_find(&follower->unwinder.processes, pid);
    if (process && process->is_stale)
        process_set_reread_maps(&follower->unwinder.processes, process);
    return process;
}

/* Had it woken and blocked again, it would have given another sample before /proc showed that. */
static bool is_in_same_sleep(struct perf_follower *follower, const struct perf_record *sample)
{
    const struct registers *registers = &sample->registers;
    struct task_position position;
    return proc_read_position(sample->pid, sample->tid, &position) && !position.running &&
           position.sp == registers->values[registers->abi->sp] &&
           !perf_look_ahead(follower->perf, sample, PERF_SAMPLED);
}

static const struct captured_stack *capture(struct perf_follower *follower,
                                            struct followed_process *process,
                                            const struct perf_record *sample, bool is_of_sleep)
{
    struct unwinder *unwinder = &follower->unwinder;
    if (is_of_sleep && process && !sample->heap_copies.count && sample->registers.abi &&
        runtime_set_has_heap_frames(process) && is_in_same_sleep(follower, sample)) {
        const struct captured_stack *stack =
            unwinder_capture_sample(unwinder, process, sample, MOMENT_NOW);
        if (is_in_same_sleep(follower, sample))
            return stack;
    }
    return unwinder_capture_sample(unwinder, process, sample, MOMENT_PAST);
}

bool perf_follower_send_stack(struct perf_follower *follower, pid_t pid,
                              const struct perf_record *sample, bool is_of_sleep)
{
    struct followed_process *process = perf_follower_find(follower, pid);
    const struct captured_stack *stack = capture(follower, process, sample, is_of_sleep);
    if (process)
        process->has_new_stacks = true;
    if (stack->depth)
        event_send(follower->writer->sink,
                   (struct event){
                       .kind = EVENT_SAMPLE,
                       .sample = {.frames = stack->frames, .depth = stack->depth, .weight = 1}});
    return stack->depth;
}
