/* System calls from the kernel's tracepoints: pairs their events, and works out their paths. */

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libcore/base/text.h"
#include "libcore/instruments/syscalls/tracefs_tasks.h"
#include "libcore/linux/proc/procfs.h"
#include "libcore/process/process_walk.h"

#define READER_TIMEOUT_NS (100 * MILLISECOND_NS)

/* Whether a 64-bit program can make 32-bit calls. */
#ifdef __x86_64__
#define HAS_MIXED_CALLS true
#else
#define HAS_MIXED_CALLS false
#endif

enum { MAX_PASSES = 8, SECTOR_SIZE = 512, SLEEPING_STATES = 0xff };

struct new_target {
    pid_t pid;
    bool launched;
};

struct tracefs_tracer {
    struct tracer tracer;
    struct tracefs_tasks tasks;
    VEC(struct new_target) new_targets; /* until the next commit */
    struct buffer paths[SYSCALL_OPERANDS];
    struct usage_sums usage;
    pid_list gone;   /* tasks whose end may have been lost */
    int64_t gone_ns; /* when that was seen: they may have events until then */
    uint64_t events_taken, calls_sent, overruns;
};

static struct tracefs_tracer *self_of(struct tracer *tracer)
{
    return CONTAINER_OF(tracer, struct tracefs_tracer, tracer);
}

static bool is_counted(const struct tracefs_tracer *self, const struct tracefs_task *task)
{
    return !task->awaits_exec &&
           !scope_excludes(&self->tracer.plan->scope, task->process->pid, task->process->name);
}

static void take_bases(struct tracefs_tracer *self, struct tracefs_task *task)
{
    const struct syscall *call = syscall_find(task->thread.id);
    for (size_t i = 0; i < call->operand_count; i++) {
        const int fd = operand_fd(&call->operands[i], task->thread.arguments);
        if (fd == -1 || call->operands[i].verbatim)
            continue;
        if (!descriptors_has(&task->files, fd) &&
            !syscall_maps_no_file(call, task->thread.arguments) && is_counted(self, task) &&
            !descriptors_are_changed_by(task->thread.id, task->thread.arguments, fd))
            tracefs_task_snapshot_up(&self->tasks, task, fd);
        file_name_release(task->bases[i]);
        task->bases[i] = file_name_hold(descriptors_get(&task->files, fd));
    }
}

/* The event is a copy, since a look-up in /proc can move the queue. */
static void take_entry(struct tracefs_tracer *self, struct tracefs_task *task,
                       struct call_event event)
{
    struct raw_thread *thread = &task->thread;
    const bool compat = task->process->compat;
    thread->id = syscall_id(event.values[0], compat);
    for (size_t i = 0; i < SYSCALL_ARGUMENTS; i++)
        thread->arguments[i] = compat ? (uint32_t)event.values[1 + i] : event.values[1 + i];
    thread->in_call = true;
    thread->entered_ns = event.time_ns;
    task->waited = task->skips_exit = false;
    task->wait_ns = task->left_cpu_ns = 0;
    task->running_since_ns = task->running_since_ns ?: event.time_ns;
    if (task->awaits_exec && syscall_find(thread->id)->traits & CALL_EXECUTES) {
        task->awaits_exec = false;
        task->since_ns = task->running_since_ns = event.time_ns;
    }
    if (thread->arguments[0] & CLONE_NEWPID && syscall_is(syscall_find(thread->id), "unshare"))
        task->process->shares_ids = false;
    if (self->tracer.plan->totals)
        return;
    take_bases(self, task);
    descriptors_enter(&task->files, thread->id, thread->arguments);
}

static void take_names(struct tracefs_task *task, struct call_event *event)
{
    for (size_t i = 0; i < SYSCALL_OPERANDS; i++) {
        free(task->names[i]);
        task->names[i] = event->texts[i];
        task->cut[i] = event->cut[i];
        event->texts[i] = NULL;
    }
}

/* Older kernels give nothing for an empty name, which glibc's fstat() passes. */
static struct given_name name_of(const struct tracefs_task *task, const struct raw_call *call,
                                 size_t index)
{
    const struct syscall *syscall = syscall_find(call->id);
    const uint8_t position = syscall->operands[index].path;
    if (task->names[index] || position == NO_ARGUMENT || !call->arguments[position])
        return (struct given_name){.text = task->names[index], .cut = task->cut[index]};
    const int flags = syscall_argument(syscall, 'A');
    const bool is_empty = index == 0 && flags >= 0 && call->arguments[flags] & AT_EMPTY_PATH;
    return (struct given_name){.unread = !is_empty};
}

static void join_paths(struct tracefs_tracer *self, struct tracefs_task *task,
                       struct raw_call *call)
{
    const struct syscall *syscall = syscall_find(call->id);
    for (size_t i = 0; i < syscall->operand_count; i++) {
        const struct given_name name = name_of(task, call, i);
        const bool has_base = task->bases[i] && !syscall->operands[i].verbatim;
        call->paths[i] =
            syscall->operands[i].verbatim
                ? (struct call_path){.text = name.text, .cut = name.cut}
                : call_path_join(&self->paths[i],
                                 has_base ? task->bases[i]->path : (struct call_path){0}, name,
                                 call->result);
    }
}

/* If the events did not give the path of a file that was just opened, /proc may have it. */
static void improve_opened_path(struct tracefs_tracer *self, struct tracefs_task *task,
                                struct raw_call *call)
{
    const struct syscall *syscall = syscall_find(call->id);
    if (call->result < 0 || syscall->result != RESULT_FD || syscall->operands[0].verbatim ||
        syscall->operands[0].path == NO_ARGUMENT || (call->paths[0].text && !call->paths[0].cut))
        return;
    descriptors_forget(&task->files, (int)call->result);
    tracefs_task_snapshot_up(&self->tasks, task, (int)call->result);
    struct file_name *name = descriptors_get(&task->files, (int)call->result);
    if (name) {
        file_name_release(task->bases[1]);
        task->bases[1] = file_name_hold(name);
        call->paths[0] = name->path;
    }
}

static void send_call(struct tracefs_tracer *self, struct tracefs_task *task, struct raw_call *call)
{
    const struct trace_plan *plan = self->tracer.plan;
    if (!plan->totals && !call->lacks_arguments) {
        join_paths(self, task, call);
        improve_opened_path(self, task, call);
    }
    if (!task->awaits_exec && (plan->totals || call->lacks_arguments ||
                               !syscall_maps_no_file(syscall_find(call->id), call->arguments))) {
        self->calls_sent += plan->totals || trace_plan_wants(plan, call->id);
        self->tracer.sink.call(self->tracer.sink.context, call);
    }
    if (!plan->totals)
        descriptors_exit(&task->files, call);
}

static void take_exit(struct tracefs_tracer *self, struct tracefs_task *task,
                      struct call_event event)
{
    struct raw_thread *thread = &task->thread;
    struct tracefs_process *process = task->process;
    const bool is_timed = thread->in_call && thread->entered_ns;
    const bool has_arguments =
        is_timed || (thread->in_call && thread->id.number == event.values[0]);
    if (!is_timed && has_arguments && !self->tracer.plan->totals)
        take_bases(self, task);
    struct raw_call call = {
        .pid = process->pid,
        .tid = thread->tid,
        .process_name = task->has_executed ? thread->process_name : process->name,
        .id = has_arguments ? thread->id : syscall_id(event.values[0], process->compat),
        .lacks_arguments = !has_arguments,
        .waited = is_timed && task->waited,
        .result = process->compat ? (int32_t)event.values[1] : (int64_t)event.values[1],
        .time_ns = is_timed ? thread->entered_ns : event.time_ns,
        .elapsed_ns = is_timed ? event.time_ns - thread->entered_ns : -1,
        .wait_ns = task->wait_ns,
        .position = -1,
    };
    memcpy(call.arguments, thread->arguments, sizeof call.arguments);
    if (!task->skips_exit && (is_timed || (int64_t)event.values[0] >= 0)) {
        send_call(self, task, &call);
        thread->calls++;
    }
    /* On x86 an exec returns as the new program's own ABI numbers it. */
    if (task->has_executed)
        process->compat = event.values[0] != SYS_execve && event.values[0] != SYS_execveat;
    task->skips_exit = false;
    tracefs_task_end_call(task);
}

static void take_switch(struct tracefs_tracer *self, const struct call_event *event)
{
    struct tracefs_task *leaving = tracefs_task_find(&self->tasks, event->values[0]);
    struct tracefs_task *arriving = tracefs_task_find(&self->tasks, event->values[2]);
    const bool sleeps = event->values[1] & SLEEPING_STATES;
    if (leaving && is_counted(self, leaving)) {
        self->usage.switches++;
        self->usage.preemptions += !sleeps;
        if (leaving->running_since_ns)
            self->usage.cpu_ns += (uint64_t)MAX(event->time_ns - leaving->running_since_ns, 0);
    }
    if (leaving) {
        leaving->waited |= sleeps;
        leaving->left_cpu_ns = event->time_ns;
        leaving->running_since_ns = 0;
    }
    if (arriving) {
        arriving->wait_ns += arriving->left_cpu_ns ? event->time_ns - arriving->left_cpu_ns : 0;
        arriving->left_cpu_ns = 0;
        arriving->running_since_ns = event->time_ns;
    }
}

/* The line of an exec has the name from before it. */
static void take_rename(struct tracefs_tracer *self, const struct call_event *event)
{
    const uint64_t id = event->values[0] ?: (uint64_t)event->task;
    struct tracefs_task *task = tracefs_task_find(&self->tasks, id);
    if (!task || !event->texts[0])
        return;
    text_copy(task->thread.name, sizeof task->thread.name, event->texts[0]);
    if (id != (uint64_t)task->process->global_pid)
        return;
    memcpy(task->thread.process_name, task->process->name, sizeof task->process->name);
    text_copy(task->process->name, sizeof task->process->name, event->texts[0]);
}

/* A thread that execs takes over the main one's id, and was renamed under that. */
static void take_exec(struct tracefs_tracer *self, struct call_event *event)
{
    struct tracefs_task *task = tracefs_task_find(&self->tasks, event->values[0]);
    if (!task)
        return;
    if (event->values[0] != (uint64_t)event->task) {
        map_remove(&self->tasks.by_id, event->values[0]);
        tracefs_task_remove(&self->tasks, event->task);
        map_put(&self->tasks.by_id, (uint64_t)event->task)->pointer = task;
        task->thread.tid = task->process->pid;
        memcpy(task->thread.process_name, task->process->name, sizeof task->process->name);
        text_copy(task->thread.name, KERNEL_NAME_LENGTH + 1, text_base_name(event->texts[0] ?: ""));
        memcpy(task->process->name, task->thread.name, sizeof task->process->name);
    }
    task->has_executed = true;
    /* This name is whole, but for execveat the kernel may have made it up. */
    if (event->texts[0] && syscall_is(syscall_find(task->thread.id), "execve"))
        take_names(task, event);
}

static void add_lifetime(const struct tracefs_task *task, int64_t now_ns, struct usage_sums *sums)
{
    sums->alive_ns += (uint64_t)MAX(now_ns - task->since_ns, 0);
    sums->cpu_ns += task->running_since_ns ? (uint64_t)MAX(now_ns - task->running_since_ns, 0) : 0;
}

/* A disk request ends in an interrupt, under whatever task is running, and so is not recorded. */
static void take_disk(const struct tracefs_tracer *self, const struct tracefs_task *task,
                      const struct call_event *event)
{
    const char *letters = event->texts[0] ?: "";
    const bool flushes = *letters == 'F';
    const char *operation = letters + (flushes && letters[1]);
    const uint32_t number = !event->values[2]   ? DISK_FLUSH
                            : *operation == 'R' ? DISK_READ
                            : *operation == 'D' ? DISK_DISCARD
                                                : DISK_WRITE;
    const char *flags = operation + (*operation != '\0');
    struct raw_call call = {
        .pid = task->process->pid,
        .tid = task->thread.tid,
        .process_name = task->process->name,
        .id = {number, TABLE_DISK},
        .arguments = {event->values[0], event->values[1],
                      (strchr(flags, 'S') ? DISK_SYNC : 0) | (strchr(flags, 'M') ? DISK_META : 0) |
                          (strchr(flags, 'A') ? DISK_READAHEAD : 0) |
                          (strchr(flags, 'F') ? DISK_FUA : 0) | (flushes ? DISK_PREFLUSH : 0)},
        .lacks_result = true,
        .result = (int64_t)event->values[2] * SECTOR_SIZE,
        .time_ns = event->time_ns,
        .elapsed_ns = -1};
    self->tracer.sink.call(self->tracer.sink.context, &call);
}

static void take_event(struct tracefs_tracer *self, struct call_event *event)
{
    struct tracefs_task *task = tracefs_task_find(&self->tasks, (uint64_t)event->task);
    if (event->kind == CALL_EVENT_SWITCH)
        take_switch(self, event);
    else if (event->kind == CALL_EVENT_RENAME)
        take_rename(self, event);
    else if (event->kind == CALL_EVENT_EXEC)
        take_exec(self, event);
    else if (!task && event->kind == CALL_EVENT_EXIT && self->overruns)
        self->tracer.sink.lost(self->tracer.sink.context, 1);
    else if (!task)
        return;
    else if (event->kind == CALL_EVENT_ENTER)
        take_entry(self, task, *event);
    else if (event->kind == CALL_EVENT_NAMES)
        take_names(task, event);
    else if (event->kind == CALL_EVENT_EXIT)
        take_exit(self, task, *event);
    else if (event->kind == CALL_EVENT_BIRTH)
        tracefs_task_add_child(&self->tasks, task, event);
    else if (event->kind == CALL_EVENT_FAULT)
        self->usage.faults += is_counted(self, task);
    else if (event->kind == CALL_EVENT_DISK && !task->awaits_exec)
        take_disk(self, task, event);
    else if (event->kind == CALL_EVENT_DEATH) {
        if (is_counted(self, task))
            add_lifetime(task, event->time_ns, &self->usage);
        tracefs_task_remove(&self->tasks, event->task);
    }
}

static bool follow(struct tracer *tracer, pid_t pid, bool launched, UNUSED struct error *error)
{
    vec_push(&self_of(tracer)->new_targets, (struct new_target){.pid = pid, .launched = launched});
    return true;
}

/* Nothing in the events shows where one of these applies. */
static void warn_of_limits(const struct tracefs_tracer *self)
{
    event_notify(
        self->tracer.sink.notices, "with tracefs, %s%s%s",
        self->tracer.plan->totals
            ? "only the time in calls counts as the system's"
            : "a descriptor keeps its path if an untraced process renames or removes the file",
        self->tasks.events.mangles_names ? "; a control character in a name shows as a dot" : "",
        HAS_MIXED_CALLS ? "; int 0x80 in a 64-bit program gets another call's name" : "");
}

/* Until no more threads turn up, since one that is not on the list yet can start another. */
static bool commit(struct tracer *tracer, struct error *error)
{
    struct tracefs_tracer *self = self_of(tracer);
    struct tracefs_tasks *tasks = &self->tasks;
    AUTO_BUFFER struct buffer ids = {0};
    for (size_t pass = 0, size = SIZE_MAX; size != ids.size && pass < MAX_PASSES; pass++) {
        size = ids.size;
        vec_each (new_target, &self->new_targets)
            tracefs_tasks_discover(tasks, new_target->pid, new_target->launched, &ids);
        if (ids.size > size &&
            !call_events_follow(&tasks->events, tracer->plan, buffer_text(&ids) + size, error))
            return false;
    }
    if (ids.size) {
        warn_of_limits(self);
        tracefs_tasks_find_calls(tasks, buffer_text(&ids));
    }
    vec_each (new_target, &self->new_targets) {
        struct tracefs_task *task =
            tracefs_task_find(tasks, (uint64_t)trace_ids_global(&tasks->ids, new_target->pid));
        if (task && !tracer->plan->totals && !tracer->plan->scope.everything)
            tracefs_task_snapshot_up_all(tasks, task);
    }
    self->new_targets.count = 0;
    return true;
}

/* After lost events, nothing that we knew of tasks, descriptors or pending calls is reliable. */
static void forget_all_state(struct tracefs_tracer *self)
{
    AUTO_WALK struct process_walk walk = {0};
    vec_each (ours, &self->tracer.plan->ours)
        process_walk_exclude(&walk, *ours);
    map_each (slot, &self->tasks.by_id) {
        struct tracefs_task *task = slot->value.pointer;
        tracefs_task_end_call(task);
        descriptors_forget_all(&task->files);
        task->skips_exit = true;
        task->awaits_exec = false;
        if (!task->thread.tid ||
            (tgkill(task->process->pid, task->thread.tid, 0) < 0 && errno == ESRCH))
            vec_push(&self->gone, (pid_t)slot->key);
        else if (task->thread.tid == task->process->pid)
            process_walk_add(&walk, task->thread.tid);
    }
    self->gone_ns = clock_now_ns();
    for (pid_t pid; (pid = process_walk_next(&walk));)
        follow(&self->tracer, pid, false, NULL);
    commit(&self->tracer, &(struct error){0});
}

/*
 * What other CPUs recorded meanwhile goes too: it could pair one call's entry with another's exit.
 */
static void skip_gap(struct tracefs_tracer *self)
{
    struct call_events *events = &self->tasks.events;
    const size_t count =
        vec_partition(&events->queue, i, events->queue.items[i].time_ns <= events->gap_until_ns);
    const uint64_t overruns = trace_ring_overruns(&events->ring);
    const double calls_per_event =
        self->calls_sent ? (double)self->calls_sent / (double)self->events_taken : 0.5;
    const double calls = (double)(count + overruns - self->overruns) * calls_per_event;
    event_notify(self->tracer.sink.notices,
                 "the kernel's buffer has overflowed, so the count of what is lost is an estimate");
    self->tracer.sink.lost(self->tracer.sink.context, (uint64_t)calls + 1);
    self->overruns = overruns;
    call_events_consume(events, count);
}

static bool work(struct tracer *tracer, UNUSED int64_t until_ns)
{
    struct tracefs_tracer *self = self_of(tracer);
    struct tracefs_tasks *tasks = &self->tasks;
    struct call_events *events = &tasks->events;
    const struct ring_progress progress = call_events_read(events);
    call_events_sort(events);
    if (events->gap_until_ns) {
        skip_gap(self);
        if (progress.whole_until_ns >= events->gap_until_ns) {
            events->gap_until_ns = 0;
            forget_all_state(self);
        }
        return true;
    }
    const size_t count =
        vec_partition(&events->queue, i, events->queue.items[i].time_ns <= progress.whole_until_ns);
    for (; tasks->next_event < count; tasks->next_event++, self->events_taken++)
        take_event(self, &events->queue.items[tasks->next_event]);
    call_events_consume(events, count);
    tasks->next_event = 0;
    while (self->gone.count && progress.whole_until_ns > self->gone_ns)
        tracefs_task_remove(tasks, self->gone.items[--self->gone.count]);
    return progress.has_more;
}

static void list_threads(struct tracer *tracer, raw_thread_list *threads, struct usage_sums *sums)
{
    const struct tracefs_tracer *self = self_of(tracer);
    const int64_t now_ns = clock_now_ns();
    if (sums) {
        *sums = self->usage;
        sums->lacks_faults = !self->tasks.events.has_faults;
    }
    map_each (slot, &self->tasks.by_id) {
        const struct tracefs_task *task = slot->value.pointer;
        if (!is_counted(self, task))
            continue;
        if (sums)
            add_lifetime(task, now_ns, sums);
        struct raw_thread *thread = vec_push(threads, task->thread);
        thread->pid = task->process->pid;
        memcpy(thread->process_name, task->process->name, sizeof thread->process_name);
    }
}

static void stop(struct tracer *tracer)
{
    struct tracefs_tasks *tasks = &self_of(tracer)->tasks;
    tracefs_write(&tasks->events.instance, "tracing_on", "0");
    /* From now on we would not hear of a descriptor's changing. */
    tasks->looking = (struct time_budget){.burst_ns = -1};
}

static void close_tracer(struct tracer *tracer)
{
    struct tracefs_tasks *tasks = &self_of(tracer)->tasks;
    reader_close(&tasks->reader.reader);
    trace_ring_close(&tasks->events.ring);
    tracefs_close(&tasks->events.instance);
    trace_ids_close(&tasks->ids);
}

static bool check(const struct trace_plan *plan, struct error *error)
{
    return !plan->stacks ||
           fail(error, ERROR_FAILED, "tracefs has no stacks; use --source bpf or ptrace");
}

static struct tracer *open_tracer(const struct trace_plan *plan, struct trace_sink sink,
                                  struct error *error)
{
    struct tracefs_tracer *self =
        NEW(struct tracefs_tracer, .tracer = {.kind = &tracefs_tracer, .plan = plan, .sink = sink},
            .tasks.reader.reader.timeout_ns = READER_TIMEOUT_NS,
            .tasks.looking = {.percent = 25, .burst_ns = 250 * MILLISECOND_NS},
            .usage.lacks_major_faults = true);
    if (call_events_open(&self->tasks.events, error) && trace_ids_open(&self->tasks.ids, error))
        return &self->tracer;
    close_tracer(&self->tracer);
    return NULL;
}

const struct tracer_kind tracefs_tracer = {
    .check = check,
    .open = open_tracer,
    .follow = follow,
    .commit = commit,
    .work = work,
    .list_threads = list_threads,
    .stop = stop,
    .close = close_tracer,
};
