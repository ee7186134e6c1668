/* Turns the tracepoints' records into trace records. */

#include <unistd.h>

#include "libcore/instruments/sched/faults.h"
#include "libcore/instruments/sched/sched_tracer.h"

#define TRIGGER_TAIL_NS (20 * MILLISECOND_NS)
#define INTERRUPT_TAIL_NS (20 * MICROSECOND_NS)

enum { NET_RX_SOFTIRQ = 3, FROM_USER = 4, MAX_NUMBERED_LOCKS = 1 << 20 };

static void trigger(struct sched_tracer *tracer, struct task *task, int64_t elapsed_ns,
                    bool is_call)
{
    if (tracer->is_triggered || !tracer->writer.round || task->pid == getpid())
        return;
    tracer->is_triggered = true;
    tracer->end_ns = MIN(tracer->end_ns, tracer->writer.now_ns + TRIGGER_TAIL_NS);
    NOTE(&tracer->writer, TRACE_TRIGGER, task->cpu, .thread = task->number,
         TRACE_VALUES((uint64_t)elapsed_ns, is_call));
}

/* The bits are those of the letters in /proc, and a preempted task has none of them. */
static enum ending ending_of(uint64_t state)
{
    return state & 0x30   ? ENDING_EXITED
           : state & 0x02 ? ENDING_UNINTERRUPTIBLE
           : state & 0x0c ? ENDING_STOPPED
           : state & 0xc1 ? ENDING_SLEEPING
                          : ENDING_PREEMPTED;
}

static void take_switch(struct sched_tracer *tracer, const struct sched_event *event)
{
    struct task *previous = tasks_find_or_add(tracer, (int32_t)event->values[0], event->texts[0]);
    struct task *next = tasks_find_or_add(tracer, (int32_t)event->values[2], event->texts[1]);
    const enum ending ending = ending_of(event->values[1]);
    const uint64_t numbers[] = {task_number(tracer, previous), task_number(tracer, next)};
    const int64_t limit_ns = tracer->options.latency_trigger_ns;
    tracer->cpus[event->cpu].interrupted_ns = 0;
    NOTE(&tracer->writer, TRACE_SWITCH, event->cpu, .thread = numbers[0],
         TRACE_VALUES(numbers[1], ending));
    if (task_is_traced(next)) {
        const int64_t delay_ns = next->runnable_ns ? event->time_ns - next->runnable_ns : 0;
        next->state = STATE_RUNNING;
        next->cpu = event->cpu;
        next->runnable_ns = 0;
        next->has_early_wake = false;
        if (limit_ns && delay_ns >= limit_ns)
            trigger(tracer, next, delay_ns, false);
    }
    if (previous && ending == ENDING_EXITED) {
        free(map_get(&tracer->thread_scan, (uint64_t)previous->id));
        map_remove(&tracer->thread_scan, (uint64_t)previous->id);
        tasks_remove(tracer, previous);
    } else if (task_is_traced(previous)) {
        previous->state = ending == ENDING_PREEMPTED ? STATE_RUNNABLE : STATE_BLOCKED;
        previous->is_sampled = false;
        previous->runnable_ns =
            ending == ENDING_PREEMPTED || previous->has_early_wake ? event->time_ns : 0;
    }
}

static void take_wake(struct sched_tracer *tracer, const struct sched_event *event)
{
    const bool is_own = event->context == BY_SOFTIRQ && tracer->cpus[event->cpu].has_own_softirq;
    const enum waker_kind kind = is_own ? BY_THREAD : event->context;
    struct task *woken = tasks_find_or_add(tracer, (int32_t)event->values[0], event->texts[0]);
    struct task *waker =
        kind == BY_THREAD ? tasks_find_or_add(tracer, event->task, (struct trace_text){0}) : NULL;
    /* The filter also passes what an interrupt does in a traced thread's time. */
    if (!task_is_traced(woken) && !task_is_traced(waker))
        return;
    const uint64_t numbers[] = {task_number(tracer, waker), task_number(tracer, woken)};
    NOTE(&tracer->writer, TRACE_WAKE, event->cpu, .thread = numbers[0],
         TRACE_VALUES(numbers[1], kind));
    if (task_is_traced(woken) && woken->state == STATE_RUNNING) {
        woken->has_early_wake = true;
    } else if (task_is_traced(woken) && (woken->state == STATE_BLOCKED || !woken->runnable_ns)) {
        woken->state = STATE_RUNNABLE;
        woken->runnable_ns = event->time_ns;
    }
}

/* NULL unless the record is from a traced thread's own work. */
static struct task *running_task(struct sched_tracer *tracer, const struct sched_event *event)
{
    struct task *task = event->context == BY_THREAD ? tasks_find_traced(tracer, event->task) : NULL;
    if (!task)
        return NULL;
    tracer->cpus[event->cpu].interrupted_ns = 0;
    task->state = STATE_RUNNING;
    task->cpu = event->cpu;
    task->runnable_ns = 0;
    task->is_sampled = false;
    task_number(tracer, task);
    return task;
}

struct call_label tracepoints_label_call(struct sched_tracer *tracer, struct syscall_id id)
{
    struct call_label *known = id.number < SYSCALL_NUMBERS
                                   ? &tracer->calls[id.table == TABLE_COMPAT][id.number]
                                   : &(struct call_label){0};
    if (!known->label) {
        AUTO_BUFFER struct buffer text = {0};
        known->argument_count = sched_events_describe_call(&tracer->events, id, &text);
        known->label = trace_writer_label(&tracer->writer, text.data, text.size);
        if (syscall_is(syscall_find(id), "futex_waitv"))
            notices_send(tracer, NOTICE_FUTEX_WAITV);
    }
    return *known;
}

static void set_call(struct sched_tracer *tracer, struct task *task, uint64_t number)
{
    const struct followed_process *process =
        process_set_find(&tracer->follower.unwinder.processes, task->pid);
    task->call_id = syscall_id(number, process && process->space.is_compat);
    task->call = tracepoints_label_call(tracer, task->call_id);
}

static void take_enter(struct sched_tracer *tracer, const struct sched_event *event)
{
    struct task *launcher =
        tracer->launched ? map_get(&tracer->tasks, (uint64_t)event->task) : NULL;
    if (launcher && launcher->awaits_exec &&
        syscall_find(syscall_id(event->values[0], false))->traits & CALL_EXECUTES)
        tasks_trace_launcher(tracer, launcher, event->cpu);
    struct task *task = running_task(tracer, event);
    if (!task)
        return;
    set_call(tracer, task, event->values[0]);
    task->call_ns = event->time_ns;
    memcpy(task->arguments, &event->values[1], sizeof task->arguments);
    struct trace_record record = {TRACE_ENTER, event->cpu, .thread = task->number,
                                  .count = 1 + task->call.argument_count};
    memcpy(record.values, event->values, sizeof record.values);
    record.values[0] = trace_writer_use(&tracer->writer, task->call.label);
    trace_writer_add(&tracer->writer, &record);
}

/* perf does not tell of mremap. */
static void end_remap(struct sched_tracer *tracer, const struct task *task, int64_t result)
{
    struct followed_process *process =
        task && !syscall_errno(result) ? perf_follower_find(&tracer->follower, task->pid) : NULL;
    if (process)
        address_space_remap(&process->space, task->arguments[0], (uint64_t)result,
                            task->arguments[2]);
}

static void take_remap(struct sched_tracer *tracer, const struct sched_event *event)
{
    struct task *task = map_get(&tracer->tasks, (uint64_t)event->task);
    if (event->kind == TP_REMAPPED) {
        end_remap(tracer, task, (int64_t)event->values[0]);
    } else if (task) {
        task->arguments[0] = event->values[0];
        task->arguments[2] = event->values[1];
    }
}

static void end_call(struct sched_tracer *tracer, struct task *task, int64_t result)
{
    const struct sched_options *options = &tracer->options;
    const struct syscall *call = syscall_find(task->call_id);
    const int64_t elapsed_ns = tracer->writer.now_ns - task->call_ns;
    if (call->name && *call->name == 'm' && syscall_is(call, "mremap"))
        end_remap(tracer, task, result);
    if (options->call_trigger_ns && elapsed_ns >= options->call_trigger_ns &&
        (*options->trigger_call ? syscall_is(call, options->trigger_call)
                                : !(call->traits & CALL_IDLES)))
        trigger(tracer, task, elapsed_ns, true);
}

/* The call that was entered is the one that counts: a sigreturn or an exec changes the number. */
static void take_exit(struct sched_tracer *tracer, const struct sched_event *event)
{
    struct task *task = running_task(tracer, event);
    const bool was_entered = task && task->call.label;
    if (!task || (!was_entered && (int64_t)event->values[0] < 0))
        return;
    if (!was_entered)
        set_call(tracer, task, event->values[0]);
    const uint32_t label = trace_writer_use(&tracer->writer, task->call.label);
    NOTE(&tracer->writer, TRACE_EXIT, event->cpu, .thread = task->number,
         TRACE_VALUES(label, trace_record_signed((int64_t)event->values[1])));
    if (was_entered)
        end_call(tracer, task, (int64_t)event->values[1]);
    task->call = (struct call_label){0};
}

/* The kernel's own addresses are secret, and copying a stack runs into pages that are absent. */
static void take_fault(struct sched_tracer *tracer, const struct sched_event *event)
{
    const uint64_t address = event->values[0], error_code = event->values[1];
    const struct task *task = map_get(&tracer->tasks, (uint64_t)event->task);
    if (!(error_code & FROM_USER) && ((int64_t)address < 0 || (task && task->is_sampled)))
        return;
    if (!(task = running_task(tracer, event)))
        return;
    const struct followed_process *process = perf_follower_find(&tracer->follower, task->pid);
    const struct mapping *mapping = process ? address_space_find(&process->space, address) : NULL;
    const uint32_t label = trace_writer_use(&tracer->writer, mapping ? mapping->label : 0);
    NOTE(&tracer->writer, TRACE_FAULT, event->cpu, .thread = task->number,
         TRACE_VALUES(fault_classify(mapping, error_code), label, address));
}

static struct trace_text softirq_name(uint64_t number)
{
    static const char *const names[] = {"HI",       "TIMER",   "NET_TX", "NET_RX",  "BLOCK",
                                        "IRQ_POLL", "TASKLET", "SCHED",  "HRTIMER", "RCU"};
    const char *name = number < COUNT_OF(names) ? names[number] : "unknown";
    return (struct trace_text){name, strlen(name)};
}

/* Without calls, only time shows that a thread has gone back to its work. */
static bool follows_interrupt(const struct sched_tracer *tracer, const struct sched_event *event)
{
    const int64_t end_ns = tracer->cpus[event->cpu].interrupted_ns;
    return end_ns &&
           (tracer->events.topics & TOPIC_CALLS || event->time_ns - end_ns < INTERRUPT_TAIL_NS);
}

/* What a thread sends over loopback is received in a softirq that it runs itself. */
static void take_interrupt(struct sched_tracer *tracer, const struct sched_event *event)
{
    struct cpu_state *cpu = &tracer->cpus[event->cpu];
    struct task *task = map_get(&tracer->tasks, (uint64_t)event->task);
    const bool is_soft = event->kind == TP_SOFTIRQ;
    const struct trace_text name = is_soft ? softirq_name(event->values[0]) : event->texts[0];
    if (is_soft) {
        if (!follows_interrupt(tracer, event))
            cpu->interrupted_ns = 0;
        cpu->has_own_softirq =
            event->values[0] == NET_RX_SOFTIRQ && !cpu->interrupted_ns && event->task;
    }
    if (!task_is_traced(task) && !tracer->is_whole_system)
        return;
    if (task && task->state == STATE_UNKNOWN) {
        task->state = STATE_RUNNING;
        task->cpu = event->cpu;
    }
    const uint32_t label = trace_writer_use(
        &tracer->writer, trace_writer_label(&tracer->writer, name.bytes ?: "", name.size));
    const uint64_t number = task_number(tracer, task);
    NOTE(&tracer->writer, TRACE_INTERRUPT, event->cpu, .thread = number,
         TRACE_VALUES(label, is_soft));
}

static void take_interrupt_end(struct sched_tracer *tracer, const struct sched_event *event)
{
    struct cpu_state *cpu = &tracer->cpus[event->cpu];
    if (event->kind == TP_IRQ_END ? !cpu->has_own_softirq : cpu->interrupted_ns != 0)
        cpu->interrupted_ns = event->time_ns;
    if (event->kind == TP_SOFTIRQ_END)
        cpu->has_own_softirq = false;
    NOTE(&tracer->writer, TRACE_INTERRUPT_END, event->cpu);
}

static void take_disk(struct sched_tracer *tracer, const struct sched_event *event)
{
    const struct task *task = running_task(tracer, event);
    if (task || tracer->is_whole_system)
        disks_begin(&tracer->disks, &tracer->writer, event, task ? task->number : 0);
}

static void take_disk_end(struct sched_tracer *tracer, const struct sched_event *event)
{
    disks_end(&tracer->disks, &tracer->writer, event);
}

static void take_lock(struct sched_tracer *tracer, const struct sched_event *event)
{
    enum { SPINS = 1, READS = 2, WRITES = 4, IS_MUTEX = 32 };
    const struct task *task = running_task(tracer, event);
    const uint64_t flags = event->values[1];
    if (!task)
        return;
    if (tracer->lock_numbers.count == MAX_NUMBERED_LOCKS)
        map_free(&tracer->lock_numbers);
    uint64_t *number = &map_put(&tracer->lock_numbers, event->values[0])->number;
    *number = *number ?: ++tracer->lock_count;
    const enum lock_kind kind = flags & READS                           ? LOCK_KERNEL_READ
                                : flags & WRITES                        ? LOCK_KERNEL_WRITE
                                : (flags & (SPINS | IS_MUTEX)) == SPINS ? LOCK_KERNEL_SPIN
                                                                        : LOCK_KERNEL_MUTEX;
    NOTE(&tracer->writer, event->kind == TP_LOCK ? TRACE_LOCK : TRACE_LOCK_END, event->cpu,
         .thread = task->number, .count = 1 + (event->kind == TP_LOCK), .values = {*number, kind});
}

void tracepoints_take(struct sched_tracer *tracer, const struct sched_event *event)
{
    static void (*const handlers[TP_KINDS])(struct sched_tracer *, const struct sched_event *) = {
        [TP_SWITCH] = take_switch,
        [TP_WAKE] = take_wake,
        [TP_NEW_TASK] = tasks_take_new_task,
        [TP_RENAME] = tasks_take_rename,
        [TP_EXEC] = tasks_take_exec,
        [TP_ENTER] = take_enter,
        [TP_EXIT] = take_exit,
        [TP_REMAP] = take_remap,
        [TP_REMAPPED] = take_remap,
        [TP_FAULT] = take_fault,
        [TP_IRQ] = take_interrupt,
        [TP_SOFTIRQ] = take_interrupt,
        [TP_IRQ_END] = take_interrupt_end,
        [TP_SOFTIRQ_END] = take_interrupt_end,
        [TP_DISK] = take_disk,
        [TP_DISK_END] = take_disk_end,
        [TP_LOCK] = take_lock,
        [TP_LOCK_END] = take_lock,
    };
    tracer->writer.now_ns = event->time_ns;
    handlers[event->kind](tracer, event);
}
