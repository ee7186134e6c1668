/* Keeps the table of tasks: the traced threads, and the others that wake or preempt them. */

#include <sched.h>

#include "libcore/base/parse.h"
#include "libcore/base/text.h"
#include "libcore/instruments/sched/sched_tracer.h"
#include "libcore/linux/proc/procfs.h"

enum { MAX_TASKS_WITH_UNTRACED = 1 << 17 };

void tasks_free(struct sched_tracer *tracer)
{
    map_free_with(&tracer->tasks, free);
    map_free(&tracer->tasks_by_tid);
}

static struct task *find(const struct sched_tracer *tracer, int32_t id)
{
    return map_get(&tracer->tasks, (uint64_t)id);
}

void tasks_remove(struct sched_tracer *tracer, struct task *task)
{
    if (map_get(&tracer->tasks_by_tid, (uint64_t)task->tid) == task)
        map_remove(&tracer->tasks_by_tid, (uint64_t)task->tid);
    map_remove(&tracer->tasks, (uint64_t)task->id);
    free(task);
}

void tasks_remove_exited(struct sched_tracer *tracer, struct task *task, uint32_t cpu)
{
    NOTE(&tracer->writer, TRACE_STATE, cpu, .thread = task_number(tracer, task),
         TRACE_VALUES(STATE_GONE));
    tasks_remove(tracer, task);
}

sched_task_list tasks_list(const struct sched_tracer *tracer, bool traced)
{
    sched_task_list list = {0};
    map_each (slot, &tracer->tasks)
        if (slot->value.pointer && task_is_traced(slot->value.pointer) == traced)
            vec_push(&list, slot->value.pointer);
    return list;
}

static void set_ids(struct sched_tracer *tracer, struct task *task, pid_t pid, pid_t tid)
{
    const struct followed_process *process =
        process_set_find(&tracer->follower.unwinder.processes, pid);
    task->pid = pid;
    task->tid = tid;
    task->space_number = process ? process->space_number : 0;
    task->round = 0;
    if (tid)
        map_put(&tracer->tasks_by_tid, (uint64_t)tid)->pointer = task;
}

static struct task *add(struct sched_tracer *tracer, int32_t id, enum thread_role role)
{
    struct task *former = find(tracer, id);
    if (former)
        tasks_remove(tracer, former);
    return map_put(&tracer->tasks, (uint64_t)id)->pointer =
               NEW(struct task, .number = ++tracer->task_count, .id = id, .role = role);
}

static bool has_name(const struct task *task, struct trace_text name)
{
    return strncmp(task->name, name.bytes, MIN(name.size, sizeof task->name)) == 0;
}

static void set_name(struct task *task, struct trace_text name)
{
    const size_t size = name.size ? strnlen(name.bytes, MIN(name.size, sizeof task->name - 1)) : 0;
    if (size)
        memcpy(task->name, name.bytes, size);
    task->name[size] = '\0';
    task->round = 0;
}

/* The id may have been reused by now, which a different name would show. */
static void read_ids(struct sched_tracer *tracer, struct task *task, pid_t tid)
{
    struct task_stat stat = {0};
    if (tid && proc_read_status(tid, 0, &stat) && !*task->name)
        text_copy(task->name, sizeof task->name, stat.name);
    set_ids(tracer, task, text_after(stat.name, task->name) ? stat.id.pid : 0, tid);
    tracer->has_nameless |= !*task->name;
}

struct task *tasks_find_or_add(struct sched_tracer *tracer, int32_t id, struct trace_text name)
{
    struct task *task = find(tracer, id);
    if (task && name.size && !*task->name)
        set_name(task, name);
    /* We get no exit or exec of an untraced task, so another name means another task. */
    if (!id || task_is_traced(task) ||
        (task && (!name.size || task->awaits_exec || has_name(task, name))))
        return task;
    task = add(tracer, id, tracer->is_whole_system ? ROLE_PRESENT : ROLE_UNTRACED);
    set_name(task, name);
    read_ids(tracer, task, tracer->ids.differ ? 0 : id);
    return task;
}

struct task *tasks_find_traced(struct sched_tracer *tracer, int32_t id)
{
    struct task *task = find(tracer, id) ?: tasks_find_or_add(tracer, id, (struct trace_text){0});
    if (!task || task_is_traced(task) || task->awaits_exec)
        return task_is_traced(task) ? task : NULL;
    task->role = ROLE_PRESENT;
    read_ids(tracer, task, task->tid ?: trace_ids_visible(&tracer->ids, id));
    return task;
}

struct task *tasks_add_scanned(struct sched_tracer *tracer, int32_t id,
                               const struct thread_facts *facts)
{
    struct task *task = find(tracer, id) ?: add(tracer, id, ROLE_UNTRACED);
    if (task_is_traced(task) && task->pid && *task->name)
        return task;
    task->awaits_exec = facts->tid == tracer->launched;
    task->role = task->awaits_exec ? ROLE_UNTRACED : task->role ?: ROLE_PRESENT;
    text_copy(task->name, sizeof task->name, facts->name);
    set_ids(tracer, task, facts->pid, facts->tid);
    return task;
}

void tasks_trace_launcher(struct sched_tracer *tracer, struct task *launcher, uint32_t cpu)
{
    launcher->cpu = cpu;
    tracer->launched = 0;
    launcher->awaits_exec = false;
    launcher->number = ++tracer->task_count;
    launcher->role = ROLE_NEW;
    launcher->round = 0;
    launcher->state = STATE_RUNNING;
    task_describe(tracer, launcher);
}

/* In another PID namespace, perf has just said what its ids are there. */
void tasks_take_new_task(struct sched_tracer *tracer, const struct sched_event *event)
{
    struct task *parent = tasks_find_traced(tracer, event->task);
    const int32_t id = (int32_t)event->values[0];
    if (!parent || parent->id == id)
        return;
    const bool is_kernel_worker =
        kernel_worker_has_flags(event->values[1]) && !tracer->is_whole_system;
    struct task *task = add(tracer, id, is_kernel_worker ? ROLE_UNTRACED : ROLE_NEW);
    if (is_kernel_worker && !tracer->has_kernel_workers)
        event_notify(tracer->writer.sink,
                     "a thread that the kernel starts for a target, as for io_uring, is not "
                     "followed; attach later, or trace the whole system");
    tracer->has_kernel_workers |= is_kernel_worker;
    const pid_t tid =
        tracer->ids.differ ? parent->child_tid ?: trace_ids_visible(&tracer->ids, id) : id;
    parent->child_tid = 0;
    set_name(task, event->texts[0]);
    set_ids(tracer, task, event->values[1] & CLONE_THREAD ? parent->pid : tid, tid);
}

void tasks_take_rename(struct sched_tracer *tracer, const struct sched_event *event)
{
    struct task *task = find(tracer, (int32_t)event->values[0] ?: event->task);
    if (task && task->awaits_exec)
        tasks_trace_launcher(tracer, task, event->cpu);
    if (!task_is_traced(task))
        return;
    set_name(task, event->texts[0]);
    task_number(tracer, task);
}

/* A thread that execs takes its leader's id, under which its latest records made a second task. */
void tasks_take_exec(struct sched_tracer *tracer, const struct sched_event *event)
{
    struct task *former = find(tracer, (int32_t)event->values[0]);
    struct task *task = tasks_find_traced(tracer, event->task);
    if (!task)
        return;
    if (former && former != task) {
        task->pid = former->pid;
        tasks_remove_exited(tracer, former, event->cpu);
    }
    if (former == task && task->is_exiting && !tracer->is_whole_system)
        samples_reattach(tracer, task);
    task->is_exiting = false;
    set_ids(tracer, task, task->pid, task->pid);
    task_number(tracer, task);
}

uint64_t task_number(struct sched_tracer *tracer, struct task *task)
{
    if (task && task->round != tracer->writer.round) {
        task->round = tracer->writer.round;
        NOTE(
            &tracer->writer, TRACE_THREAD, .thread = task->number, .text = task->name,
            TRACE_VALUES(task->role, (uint64_t)task->pid, (uint64_t)task->tid, task->space_number));
        task->role = task->role == ROLE_NEW ? ROLE_PRESENT : task->role;
    }
    return task ? task->number : 0;
}

void task_describe(struct sched_tracer *tracer, struct task *task)
{
    struct trace_writer *writer = &tracer->writer;
    const uint64_t number = task_number(tracer, task);
    struct trace_record call = {TRACE_IN_CALL, task->cpu, .thread = number,
                                .count = 1 + task->call.argument_count};
    call.values[0] = trace_writer_use(writer, task->call.label);
    memcpy(&call.values[1], task->arguments, sizeof task->arguments);
    if (task->state != STATE_UNKNOWN)
        NOTE(writer, TRACE_STATE, task->cpu, .thread = number, TRACE_VALUES(task->state));
    if (task->call.label)
        trace_writer_add(writer, &call);
}

static int compare_numbers(const void *left, const void *right)
{
    return COMPARE((*(struct task *const *)left)->number, (*(struct task *const *)right)->number);
}

void tasks_begin_round(struct sched_tracer *tracer, uint32_t round, bool is_after_gap)
{
    AUTO_VEC sched_task_list traced = tasks_list(tracer, true);
    tracer->writer.round = round;
    NOTE(&tracer->writer, TRACE_BEGIN,
         TRACE_VALUES(tracer->events.topics, tracer->is_whole_system));
    vec_sort(&traced, compare_numbers);
    vec_each (slot, &traced) {
        struct task *task = *slot;
        if (is_after_gap) {
            task->state = STATE_UNKNOWN;
            task->call = (struct call_label){0};
            task->runnable_ns = 0;
            task->has_early_wake = false;
        }
        if (is_after_gap && task->is_exiting)
            tasks_remove(tracer, task);
        else
            task_describe(tracer, task);
    }
}

static void find_names(struct sched_tracer *tracer)
{
    AUTO_BUFFER struct buffer text = {0};
    sched_events_read_names(&tracer->events, &text);
    char *lines = buffer_text(&text);
    for (const char *line; (line = strsep(&lines, "\n"));) {
        uint64_t id;
        struct task *task = scan_unsigned(&line, &id) ? find(tracer, (int32_t)id) : NULL;
        if (task && !*task->name && *line == ' ') {
            set_name(task, (struct trace_text){line + 1, strlen(line + 1)});
            task_number(tracer, task);
        }
    }
    tracer->has_nameless = false;
}

void tasks_sweep(struct sched_tracer *tracer)
{
    if (tracer->has_nameless)
        find_names(tracer);
    if (tracer->tasks.count <= MAX_TASKS_WITH_UNTRACED || tracer->is_whole_system)
        return;
    AUTO_VEC sched_task_list untraced = tasks_list(tracer, false);
    vec_each (task, &untraced)
        tasks_remove(tracer, *task);
}
