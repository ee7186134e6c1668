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

static void take_switch(struct sched_tracer *tracer, const struct seen *seen)
{
    struct task *going = tasks_meet(tracer, (int32_t)seen->values[0], seen->texts[0]);
    struct task *coming = tasks_meet(tracer, (int32_t)seen->values[2], seen->texts[1]);
    const enum ending ending = ending_of(seen->values[1]);
    const uint64_t numbers[] = {task_number(tracer, going), task_number(tracer, coming)};
    const int64_t limit_ns = tracer->options.latency_trigger_ns;
    tracer->cpus[seen->cpu].interrupted_ns = 0;
    NOTE(&tracer->writer, TRACE_SWITCH, seen->cpu, .thread = numbers[0],
         TRACE_VALUES(numbers[1], ending));
    if (task_is_traced(coming)) {
        const int64_t delay_ns = coming->runnable_ns ? seen->time_ns - coming->runnable_ns : 0;
        coming->state = STATE_RUNNING;
        coming->cpu = seen->cpu;
        coming->runnable_ns = 0;
        coming->has_early_wake = false;
        if (limit_ns && delay_ns >= limit_ns)
            trigger(tracer, coming, delay_ns, false);
    }
    if (going && ending == ENDING_EXITED) {
        free(map_get(&tracer->thread_scan, (uint64_t)going->id));
        map_remove(&tracer->thread_scan, (uint64_t)going->id);
        tasks_bury(tracer, going);
    } else if (task_is_traced(going)) {
        going->state = ending == ENDING_PREEMPTED ? STATE_RUNNABLE : STATE_BLOCKED;
        going->is_sampled = false;
        going->runnable_ns =
            ending == ENDING_PREEMPTED || going->has_early_wake ? seen->time_ns : 0;
    }
}

static void take_wake(struct sched_tracer *tracer, const struct seen *seen)
{
    const bool is_own = seen->context == BY_SOFTIRQ && tracer->cpus[seen->cpu].has_own_softirq;
    const enum waker_kind kind = is_own ? BY_THREAD : seen->context;
    struct task *woken = tasks_meet(tracer, (int32_t)seen->values[0], seen->texts[0]);
    struct task *waker =
        kind == BY_THREAD ? tasks_meet(tracer, seen->task, (struct trace_text){0}) : NULL;
    /* The filter also passes what an interrupt does in a traced thread's time. */
    if (!task_is_traced(woken) && !task_is_traced(waker))
        return;
    const uint64_t numbers[] = {task_number(tracer, waker), task_number(tracer, woken)};
    NOTE(&tracer->writer, TRACE_WAKE, seen->cpu, .thread = numbers[0],
         TRACE_VALUES(numbers[1], kind));
    if (task_is_traced(woken) && woken->state == STATE_RUNNING) {
        woken->has_early_wake = true;
    } else if (task_is_traced(woken) && (woken->state == STATE_BLOCKED || !woken->runnable_ns)) {
        woken->state = STATE_RUNNABLE;
        woken->runnable_ns = seen->time_ns;
    }
}

/* NULL unless the record is from a traced thread's own work. */
static struct task *author_of(struct sched_tracer *tracer, const struct seen *seen)
{
    struct task *task = seen->context == BY_THREAD ? tasks_claim(tracer, seen->task) : NULL;
    if (!task)
        return NULL;
    tracer->cpus[seen->cpu].interrupted_ns = 0;
    task->state = STATE_RUNNING;
    task->cpu = seen->cpu;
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
            caveats_tell(tracer, CAVEAT_FUTEX_WAITV);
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

static void take_enter(struct sched_tracer *tracer, const struct seen *seen)
{
    struct task *launcher = tracer->launched ? map_get(&tracer->tasks, (uint64_t)seen->task) : NULL;
    if (launcher && launcher->awaits_exec &&
        syscall_find(syscall_id(seen->values[0], false))->traits & CALL_EXECUTES)
        tasks_promote(tracer, launcher, seen->cpu);
    struct task *task = author_of(tracer, seen);
    if (!task)
        return;
    set_call(tracer, task, seen->values[0]);
    task->call_ns = seen->time_ns;
    memcpy(task->arguments, &seen->values[1], sizeof task->arguments);
    struct trace_record record = {TRACE_ENTER, seen->cpu, .thread = task->number,
                                  .count = 1 + task->call.argument_count};
    memcpy(record.values, seen->values, sizeof record.values);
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

static void take_remap(struct sched_tracer *tracer, const struct seen *seen)
{
    struct task *task = map_get(&tracer->tasks, (uint64_t)seen->task);
    if (seen->kind == SEEN_REMAPPED) {
        end_remap(tracer, task, (int64_t)seen->values[0]);
    } else if (task) {
        task->arguments[0] = seen->values[0];
        task->arguments[2] = seen->values[1];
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
static void take_exit(struct sched_tracer *tracer, const struct seen *seen)
{
    struct task *task = author_of(tracer, seen);
    const bool was_entered = task && task->call.label;
    if (!task || (!was_entered && (int64_t)seen->values[0] < 0))
        return;
    if (!was_entered)
        set_call(tracer, task, seen->values[0]);
    const uint32_t label = trace_writer_use(&tracer->writer, task->call.label);
    NOTE(&tracer->writer, TRACE_EXIT, seen->cpu, .thread = task->number,
         TRACE_VALUES(label, trace_record_signed((int64_t)seen->values[1])));
    if (was_entered)
        end_call(tracer, task, (int64_t)seen->values[1]);
    task->call = (struct call_label){0};
}

/* The kernel's own addresses are secret, and copying a stack runs into pages that are absent. */
static void take_fault(struct sched_tracer *tracer, const struct seen *seen)
{
    const uint64_t address = seen->values[0], error_code = seen->values[1];
    const struct task *task = map_get(&tracer->tasks, (uint64_t)seen->task);
    if (!(error_code & FROM_USER) && ((int64_t)address < 0 || (task && task->is_sampled)))
        return;
    if (!(task = author_of(tracer, seen)))
        return;
    const struct followed_process *process = perf_follower_find(&tracer->follower, task->pid);
    const struct mapping *mapping = process ? address_space_find(&process->space, address) : NULL;
    const uint32_t label = trace_writer_use(&tracer->writer, mapping ? mapping->label : 0);
    NOTE(&tracer->writer, TRACE_FAULT, seen->cpu, .thread = task->number,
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
static bool follows_interrupt(const struct sched_tracer *tracer, const struct seen *seen)
{
    const int64_t end_ns = tracer->cpus[seen->cpu].interrupted_ns;
    return end_ns &&
           (tracer->events.topics & TOPIC_CALLS || seen->time_ns - end_ns < INTERRUPT_TAIL_NS);
}

/* What a thread sends over loopback is received in a softirq that it runs itself. */
static void take_interrupt(struct sched_tracer *tracer, const struct seen *seen)
{
    struct observed_cpu *cpu = &tracer->cpus[seen->cpu];
    struct task *task = map_get(&tracer->tasks, (uint64_t)seen->task);
    const bool is_soft = seen->kind == SEEN_SOFTIRQ;
    const struct trace_text name = is_soft ? softirq_name(seen->values[0]) : seen->texts[0];
    if (is_soft) {
        if (!follows_interrupt(tracer, seen))
            cpu->interrupted_ns = 0;
        cpu->has_own_softirq =
            seen->values[0] == NET_RX_SOFTIRQ && !cpu->interrupted_ns && seen->task;
    }
    if (!task_is_traced(task) && !tracer->is_whole_system)
        return;
    if (task && task->state == STATE_UNKNOWN) {
        task->state = STATE_RUNNING;
        task->cpu = seen->cpu;
    }
    const uint32_t label = trace_writer_use(
        &tracer->writer, trace_writer_label(&tracer->writer, name.bytes ?: "", name.size));
    const uint64_t number = task_number(tracer, task);
    NOTE(&tracer->writer, TRACE_INTERRUPT, seen->cpu, .thread = number,
         TRACE_VALUES(label, is_soft));
}

static void take_interrupt_end(struct sched_tracer *tracer, const struct seen *seen)
{
    struct observed_cpu *cpu = &tracer->cpus[seen->cpu];
    if (seen->kind == SEEN_IRQ_END ? !cpu->has_own_softirq : cpu->interrupted_ns != 0)
        cpu->interrupted_ns = seen->time_ns;
    if (seen->kind == SEEN_SOFTIRQ_END)
        cpu->has_own_softirq = false;
    NOTE(&tracer->writer, TRACE_INTERRUPT_END, seen->cpu);
}

static void take_disk(struct sched_tracer *tracer, const struct seen *seen)
{
    const struct task *task = author_of(tracer, seen);
    if (task || tracer->is_whole_system)
        disks_begin(&tracer->disks, &tracer->writer, seen, task ? task->number : 0);
}

static void take_disk_end(struct sched_tracer *tracer, const struct seen *seen)
{
    disks_end(&tracer->disks, &tracer->writer, seen);
}

static void take_lock(struct sched_tracer *tracer, const struct seen *seen)
{
    enum { SPINS = 1, READS = 2, WRITES = 4, IS_MUTEX = 32 };
    const struct task *task = author_of(tracer, seen);
    const uint64_t flags = seen->values[1];
    if (!task)
        return;
    if (tracer->lock_numbers.count == MAX_NUMBERED_LOCKS)
        map_free(&tracer->lock_numbers);
    uint64_t *number = &map_put(&tracer->lock_numbers, seen->values[0])->number;
    *number = *number ?: ++tracer->lock_count;
    const enum lock_kind kind = flags & READS                           ? LOCK_KERNEL_READ
                                : flags & WRITES                        ? LOCK_KERNEL_WRITE
                                : (flags & (SPINS | IS_MUTEX)) == SPINS ? LOCK_KERNEL_SPIN
                                                                        : LOCK_KERNEL_MUTEX;
    NOTE(&tracer->writer, seen->kind == SEEN_LOCK ? TRACE_LOCK : TRACE_LOCK_END, seen->cpu,
         .thread = task->number, .count = 1 + (seen->kind == SEEN_LOCK), .values = {*number, kind});
}

void tracepoints_take(struct sched_tracer *tracer, const struct seen *seen)
{
    static void (*const takers[SEEN_KINDS])(struct sched_tracer *, const struct seen *) = {
        [SEEN_SWITCH] = take_switch,
        [SEEN_WAKE] = take_wake,
        [SEEN_BIRTH] = tasks_take_birth,
        [SEEN_RENAME] = tasks_take_rename,
        [SEEN_EXEC] = tasks_take_exec,
        [SEEN_ENTER] = take_enter,
        [SEEN_EXIT] = take_exit,
        [SEEN_REMAP] = take_remap,
        [SEEN_REMAPPED] = take_remap,
        [SEEN_FAULT] = take_fault,
        [SEEN_IRQ] = take_interrupt,
        [SEEN_SOFTIRQ] = take_interrupt,
        [SEEN_IRQ_END] = take_interrupt_end,
        [SEEN_SOFTIRQ_END] = take_interrupt_end,
        [SEEN_DISK] = take_disk,
        [SEEN_DISK_END] = take_disk_end,
        [SEEN_LOCK] = take_lock,
        [SEEN_LOCK_END] = take_lock,
    };
    tracer->writer.now_ns = seen->time_ns;
    takers[seen->kind](tracer, seen);
}
