#include "libcore/instruments/syscalls/tracefs_tasks.h"

#include <assert.h>
#include <fcntl.h>
#include <sched.h>

#include "libcore/instruments/waits/public.h"
#include "libcore/linux/proc/procfs.h"
#include "libcore/process/call_paths.h"
#include "libcore/process/descriptor_list.h"

#define READER_TIME_BUDGET_NS (500 * MILLISECOND_NS)

/* The rest are looked up when they are used. */
enum { MAX_FIRST_LOOKUPS = 256 };

struct tracefs_task *tracefs_task_find(const struct tracefs_tasks *tasks, uint64_t global_id)
{
    return map_get(&tasks->by_id, global_id);
}

void tracefs_task_end_call(struct tracefs_task *task)
{
    for (size_t i = 0; i < SYSCALL_OPERANDS; i++) {
        file_name_release(task->bases[i]);
        free(task->names[i]);
        task->bases[i] = NULL;
        task->names[i] = NULL;
        task->cut[i] = false;
    }
    task->thread.in_call = task->has_executed = false;
}

void tracefs_task_remove(struct tracefs_tasks *tasks, int32_t global_id)
{
    struct tracefs_task *task = tracefs_task_find(tasks, (uint64_t)global_id);
    if (!task)
        return;
    map_remove(&tasks->by_id, (uint64_t)global_id);
    tracefs_task_end_call(task);
    descriptors_free(&task->files);
    assert(task->process->holders > 0);
    if (--task->process->holders == 0)
        free(task->process);
    free(task);
}

static struct tracefs_task *add_task(struct tracefs_tasks *tasks, int32_t global_id,
                                     struct tracefs_task task)
{
    task.process->holders++;
    tracefs_task_remove(tasks, global_id);
    return map_put(&tasks->by_id, (uint64_t)global_id)->pointer = alloc_copy(&task, sizeof task);
}

/* The parent's call returns the child's id, but perhaps not yet: a vfork waits for the child. */
static pid_t find_visible_id(struct tracefs_tasks *tasks, const struct tracefs_task *parent,
                             const struct call_event *birth)
{
    const int32_t global_id = (int32_t)birth->values[0];
    if (!tasks->ids.differ)
        return global_id;
    for (size_t i = tasks->next_event; parent->process->shares_ids && i < tasks->events.queue.count;
         i++) {
        const struct call_event *event = &tasks->events.queue.items[i];
        if (event->task == birth->task && event->kind == CALL_EVENT_EXIT)
            return (pid_t)MAX((int64_t)event->values[1], 0);
    }
    if (!time_budget_begin(&tasks->looking))
        return 0;
    const pid_t id = trace_ids_visible(&tasks->ids, global_id);
    time_budget_end(&tasks->looking);
    return id;
}

void tracefs_task_add_child(struct tracefs_tasks *tasks, const struct tracefs_task *parent,
                            const struct call_event *birth)
{
    const uint64_t flags = birth->values[1];
    const int32_t global_id = (int32_t)birth->values[0];
    /* The kernel's worker threads make no calls, and we would not hear of their end. */
    if (kernel_worker_has_flags(flags))
        return;
    struct tracefs_task child = {
        .thread.tid = find_visible_id(tasks, parent, birth),
        .process = parent->process,
        .files = descriptors_inherit(&parent->files, flags),
        .skips_exit = true,
        .since_ns = birth->time_ns,
    };
    memcpy(child.thread.name, parent->thread.name, sizeof child.thread.name);
    if (!(flags & CLONE_THREAD)) {
        child.process = NEW(struct tracefs_process, .holders = 0, .pid = child.thread.tid,
                            .global_pid = global_id, .compat = parent->process->compat,
                            .shares_ids = parent->process->shares_ids && !(flags & CLONE_NEWPID));
        memcpy(child.process->name, parent->thread.name, sizeof child.process->name);
    }
    add_task(tasks, global_id, child);
}

static struct tracefs_process *read_process(struct tracefs_tasks *tasks, pid_t pid, pid_t tid)
{
    struct tracefs_process *process = NEW(struct tracefs_process, .holders = 0, .pid = pid,
                                          .global_pid = trace_ids_global(&tasks->ids, pid),
                                          .shares_ids = trace_ids_are_shared(tid));
    struct task_stat stat;
    proc_read_name(pid, 0, process->name);
    process->compat =
        proc_read_stat(pid, tid, &stat) && stat.stack_start && stat.stack_start <= UINT32_MAX;
    return process;
}

void tracefs_tasks_discover(struct tracefs_tasks *tasks, pid_t pid, bool launched,
                            struct buffer *ids)
{
    AUTO_VEC pid_list tids = {0};
    const struct tracefs_task *sibling = NULL;
    proc_list_threads(pid, &tids);
    vec_each (tid, &tids) {
        const int32_t global_id = trace_ids_global(&tasks->ids, *tid);
        const struct tracefs_task *known = tracefs_task_find(tasks, (uint64_t)global_id);
        struct task_stat stat;
        sibling = known ?: sibling;
        if (known || !global_id || !proc_read_status(pid, *tid, &stat) || task_is_dead(&stat))
            continue;
        struct tracefs_task task = {
            .thread.tid = *tid,
            .process = sibling ? sibling->process : read_process(tasks, pid, *tid),
            .files = sibling ? descriptors_inherit(&sibling->files, CLONE_FILES | CLONE_FS)
                             : descriptors_new(&tasks->names),
            .awaits_exec = launched,
            .since_ns = clock_now_ns(),
        };
        task.running_since_ns = stat.state == 'R' ? task.since_ns : 0;
        memcpy(task.thread.name, stat.name, sizeof stat.name);
        sibling = add_task(tasks, global_id, task);
        buffer_printf(ids, "%d ", global_id);
    }
}

void tracefs_tasks_find_calls(struct tracefs_tasks *tasks, const char *ids)
{
    AUTO_VEC pid_list global_ids = {0};
    AUTO_VEC facts_list threads = {0};
    AUTO_MAP struct map active = {0};
    proc_add_pids(ids, &global_ids);
    vec_each (id, &global_ids) {
        const struct tracefs_task *task = tracefs_task_find(tasks, (uint64_t)*id);
        vec_push(&threads,
                 (struct thread_facts){.pid = task->process->pid, .tid = task->thread.tid});
    }
    tasks->reader.budget_ns = READER_TIME_BUDGET_NS;
    thread_facts_read_positions(&tasks->reader, &threads);

    /* For one that has made a call meanwhile, the events say it all. */
    call_events_read(&tasks->events);
    vec_each (event, &tasks->events.queue)
        if (event->kind == CALL_EVENT_ENTER)
            map_put(&active, (uint64_t)event->task);
    for (size_t i = 0; i < threads.count; i++)
        if (threads.items[i].has_position && !map_find(&active, (uint64_t)global_ids.items[i]))
            raw_thread_set_position(
                &tracefs_task_find(tasks, (uint64_t)global_ids.items[i])->thread,
                &threads.items[i].position);
}

struct lookup {
    int fd;
    struct buffer text;
    struct call_path path;
    bool closes_on_exec;
};

typedef VEC(struct lookup) lookup_list;

/* `link` is the descriptor's, or NULL if that has not been read. */
static struct lookup look_up_fd(pid_t tid, int fd, char *link)
{
    struct lookup lookup = {.fd = fd};
    struct fdinfo info;
    lookup.path = link ? call_paths_of_link(tid, fd, link, &lookup.text)
                       : call_paths_of_descriptor(tid, fd, &lookup.text);
    lookup.closes_on_exec = fd < 0 || !fdinfo_read(&info, tid, fd) || info.flags & O_CLOEXEC;
    return lookup;
}

/* A caller that we do not know yet is assumed to share the task's descriptors. */
static void keep_valid_lookups(struct tracefs_tasks *tasks, struct tracefs_task *task,
                               lookup_list *lookups)
{
    const int64_t gap_until_ns = tasks->events.gap_until_ns;
    const bool is_whole =
        !call_events_read(&tasks->events).has_more && tasks->events.gap_until_ns == gap_until_ns;
    for (size_t i = tasks->next_event; i < tasks->events.queue.count; i++) {
        const struct call_event *event = &tasks->events.queue.items[i];
        if (event->kind != CALL_EVENT_ENTER)
            continue;
        const struct tracefs_task *caller = tracefs_task_find(tasks, (uint64_t)event->task);
        const struct syscall_id id = syscall_id(event->values[0], task->process->compat);
        vec_each (lookup, lookups)
            if (descriptors_are_changed_by(id, &event->values[1], lookup->fd) &&
                (!caller || descriptors_share(&caller->files, &task->files, lookup->fd)))
                lookup->path.text = NULL;
    }
    vec_each (lookup, lookups) {
        if (is_whole && lookup->path.text)
            descriptors_set(&task->files, lookup->fd, lookup->path, lookup->closes_on_exec);
        buffer_free(&lookup->text);
    }
    vec_free(lookups);
}

void tracefs_task_snapshot_up(struct tracefs_tasks *tasks, struct tracefs_task *task, int fd)
{
    const pid_t tid = task->thread.tid;
    if (!tid || !time_budget_begin(&tasks->looking))
        return;
    lookup_list lookups = {0};
    const struct lookup lookup = look_up_fd(tid, fd, NULL);
    if (lookup.path.text) {
        vec_push(&lookups, lookup);
        keep_valid_lookups(tasks, task, &lookups);
    }
    time_budget_end(&tasks->looking);
}

void tracefs_task_snapshot_up_all(struct tracefs_tasks *tasks, struct tracefs_task *task)
{
    if (descriptors_has(&task->files, AT_FDCWD) || !time_budget_begin(&tasks->looking))
        return;
    lookup_list lookups = {0};
    AUTO_DESCRIPTOR_LIST descriptor_list list = {0};
    descriptor_list_read(&list, task->thread.tid, MAX_FIRST_LOOKUPS);
    vec_push(&lookups, look_up_fd(task->thread.tid, AT_FDCWD, NULL));
    vec_each (file, &list)
        vec_push(&lookups, look_up_fd(task->thread.tid, file->fd, file->name));
    keep_valid_lookups(tasks, task, &lookups);
    time_budget_end(&tasks->looking);
}
