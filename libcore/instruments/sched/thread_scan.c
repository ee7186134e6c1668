/* Lists threads from /proc at the start and after a gap, since a sleeping thread has no record. */

#include <unistd.h>

#include "libcore/instruments/sched/sched_tracer.h"
#include "libcore/linux/proc/procfs.h"
#include "libcore/process/process_walk.h"

enum { LISTING_ROUNDS = 4 };

static int compare_threads(const void *left, const void *right)
{
    const struct thread_facts *a = left, *b = right;
    return COMPARE(a->pid, b->pid) ?: COMPARE(a->tid, b->tid);
}

/* perf has told of the descendants up to the latest records, and /proc has those since. */
static void list_threads(const struct sched_tracer *tracer, facts_list *threads)
{
    AUTO_WALK struct process_walk walk = {0};
    AUTO_VEC pid_list pids = {0};
    if (tracer->is_whole_system)
        proc_list("/proc", &pids);
    vec_each (pid, &pids)
        thread_facts_list(threads, *pid);
    process_walk_exclude(&walk, getpid());
    map_each (slot, &tracer->follower.unwinder.processes.by_pid)
        if (!tracer->is_whole_system && !((struct followed_process *)slot->value.pointer)->gone_ns)
            process_walk_add(&walk, (pid_t)slot->key);
    for (pid_t pid; (pid = process_walk_next(&walk));)
        thread_facts_list(threads, pid);
    vec_sort(threads, compare_threads);
}

static void follow_new(struct sched_tracer *tracer, struct map *followed, struct buffer *ids)
{
    AUTO_VEC facts_list threads = {0};
    list_threads(tracer, &threads);
    vec_each (facts, &threads) {
        const int32_t id = map_put(followed, (uint64_t)facts->tid)->number++
                               ? 0
                               : trace_ids_global(&tracer->ids, facts->tid);
        if (id) {
            buffer_printf(ids, "%d ", id);
            tasks_add_scanned(tracer, id, facts);
        }
    }
}

/* A thread that starts before its parent is in the filter is not added by the kernel. */
bool thread_scan_follow(struct sched_tracer *tracer, struct error *error)
{
    AUTO_MAP struct map followed = {0};
    for (size_t round = 0; round < LISTING_ROUNDS; round++) {
        AUTO_BUFFER struct buffer ids = {0};
        follow_new(tracer, &followed, &ids);
        if (!ids.size)
            return round || fail(error, ERROR_GONE, "the processes ended before tracing began");
        if (tracer->is_whole_system)
            return true;
        if (!sched_events_follow(&tracer->events, buffer_text(&ids), error))
            return false;
    }
    return true;
}

void thread_scan_start(struct sched_tracer *tracer)
{
    AUTO_VEC facts_list threads = {0};
    map_free_with(&tracer->thread_scan, free);
    list_threads(tracer, &threads);
    tracer->reader.budget_ns = SECOND_NS / 4;
    thread_facts_read_basic(&tracer->reader, &threads);
    vec_each (facts, &threads) {
        const bool is_there = facts->unreadable || !strchr("ZX", facts->state);
        const int32_t id = is_there ? trace_ids_global(&tracer->ids, facts->tid) : 0;
        if (id && !map_find(&tracer->thread_scan, (uint64_t)id))
            map_put(&tracer->thread_scan, (uint64_t)id)->pointer = alloc_copy(facts, sizeof *facts);
    }
    tracer->thread_scan_ns = clock_now_ns();
}

/* It has had no record, so it has been as /proc says all along. "R" may be running or runnable. */
static void take_scanned_state(struct sched_tracer *tracer, struct task *task,
                               const struct thread_facts *facts)
{
    const struct task_position *position = &facts->position;
    const struct followed_process *process = perf_follower_find(&tracer->follower, task->pid);
    if (!strchr("R", facts->state))
        task->state = STATE_BLOCKED;
    /* A thread that the kernel started has its parent's call, but no place in the program. */
    if (task->state == STATE_BLOCKED && process && facts->has_position && position->in_call &&
        position->pc && process->space.has_memory && tracer->events.topics & TOPIC_CALLS) {
        task->call_id = syscall_id(position->number, process->space.is_compat);
        task->call = tracepoints_label_call(tracer, task->call_id);
        task->call_ns = tracer->writer.now_ns;
        memcpy(task->arguments, position->arguments, sizeof task->arguments);
    }
    task_describe(tracer, task);
}

static void remove_absent(struct sched_tracer *tracer)
{
    AUTO_VEC sched_task_list traced = tasks_list(tracer, true);
    struct task_stat stat;
    vec_each (task, &traced)
        if ((*task)->state == STATE_UNKNOWN && (*task)->tid &&
            !map_find(&tracer->thread_scan, (uint64_t)(*task)->id) &&
            (!proc_read_status((*task)->tid, 0, &stat) || task_is_dead(&stat)))
            tasks_remove_exited(tracer, *task, 0);
}

static bool is_kernel_worker(const struct sched_tracer *tracer, uint64_t id,
                             const struct thread_facts *facts)
{
    return kernel_worker_has_name(facts->name) && !tracer->is_whole_system &&
           !task_is_traced(map_get(&tracer->tasks, id));
}

void thread_scan_apply(struct sched_tracer *tracer)
{
    map_each (slot, &tracer->thread_scan) {
        if (is_kernel_worker(tracer, slot->key, slot->value.pointer))
            continue;
        struct task *task = tasks_add_scanned(tracer, (int32_t)slot->key, slot->value.pointer);
        if (task_is_traced(task) && task->state == STATE_UNKNOWN)
            take_scanned_state(tracer, task, slot->value.pointer);
        else if (task_is_traced(task))
            task_number(tracer, task);
    }
    remove_absent(tracer);
    map_free_with(&tracer->thread_scan, free);
    tracer->thread_scan_ns = NEVER_NS;
}
