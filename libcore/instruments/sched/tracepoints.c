/* Turns the tracepoints' records into moments. */

#include <unistd.h>

#include "libcore/instruments/sched/observer.h"

#define TRIGGER_TAIL_NS (20 * MILLISECOND_NS)
#define INTERRUPT_TAIL_NS (20 * MICROSECOND_NS)

enum { NET_RX_SOFTIRQ = 3, FROM_USER = 4, MAX_NUMBERED_LOCKS = 1 << 20 };

static void trigger(struct observer *observer, struct task *task, int64_t elapsed_ns, bool is_call)
{
    if (observer->is_triggered || !observer->journal.round || task->pid == getpid())
        return;
    observer->is_triggered = true;
    observer->end_ns = MIN(observer->end_ns, observer->journal.now_ns + TRIGGER_TAIL_NS);
    NOTE(&observer->journal, MOMENT_TRIGGER, task->cpu, .thread = task->number,
         MOMENT_VALUES((uint64_t)elapsed_ns, is_call));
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

static void take_switch(struct observer *observer, const struct seen *seen)
{
    struct task *going = tasks_meet(observer, (int32_t)seen->values[0], seen->texts[0]);
    struct task *coming = tasks_meet(observer, (int32_t)seen->values[2], seen->texts[1]);
    const enum ending ending = ending_of(seen->values[1]);
    const uint64_t numbers[] = {task_number(observer, going), task_number(observer, coming)};
    const int64_t limit_ns = observer->options.latency_trigger_ns;
    observer->cpus[seen->cpu].interrupted_ns = 0;
    NOTE(&observer->journal, MOMENT_SWITCH, seen->cpu, .thread = numbers[0],
         MOMENT_VALUES(numbers[1], ending));
    if (task_is_traced(coming)) {
        const int64_t delay_ns = coming->runnable_ns ? seen->time_ns - coming->runnable_ns : 0;
        coming->state = STATE_RUNNING;
        coming->cpu = seen->cpu;
        coming->runnable_ns = 0;
        coming->has_early_wake = false;
        if (limit_ns && delay_ns >= limit_ns)
            trigger(observer, coming, delay_ns, false);
    }
    if (going && ending == ENDING_EXITED) {
        free(map_get(&observer->roll, (uint64_t)going->id));
        map_remove(&observer->roll, (uint64_t)going->id);
        tasks_bury(observer, going);
    } else if (task_is_traced(going)) {
        going->state = ending == ENDING_PREEMPTED ? STATE_RUNNABLE : STATE_BLOCKED;
        going->is_sampled = false;
        going->runnable_ns =
            ending == ENDING_PREEMPTED || going->has_early_wake ? seen->time_ns : 0;
    }
}

static void take_wake(struct observer *observer, const struct seen *seen)
{
    const bool is_own = seen->context == BY_SOFTIRQ && observer->cpus[seen->cpu].has_own_softirq;
    const enum waker_kind kind = is_own ? BY_THREAD : seen->context;
    struct task *woken = tasks_meet(observer, (int32_t)seen->values[0], seen->texts[0]);
    struct task *waker =
        kind == BY_THREAD ? tasks_meet(observer, seen->task, (struct trace_text){0}) : NULL;
    /* The filter also passes what an interrupt does in a traced thread's time. */
    if (!task_is_traced(woken) && !task_is_traced(waker))
        return;
    const uint64_t numbers[] = {task_number(observer, waker), task_number(observer, woken)};
    NOTE(&observer->journal, MOMENT_WAKE, seen->cpu, .thread = numbers[0],
         MOMENT_VALUES(numbers[1], kind));
    if (task_is_traced(woken) && woken->state == STATE_RUNNING) {
        woken->has_early_wake = true;
    } else if (task_is_traced(woken) && (woken->state == STATE_BLOCKED || !woken->runnable_ns)) {
        woken->state = STATE_RUNNABLE;
        woken->runnable_ns = seen->time_ns;
    }
}

/* NULL unless the record is from a traced thread's own work. */
static struct task *author_of(struct observer *observer, const struct seen *seen)
{
    struct task *task = seen->context == BY_THREAD ? tasks_claim(observer, seen->task) : NULL;
    if (!task)
        return NULL;
    observer->cpus[seen->cpu].interrupted_ns = 0;
    task->state = STATE_RUNNING;
    task->cpu = seen->cpu;
    task->runnable_ns = 0;
    task->is_sampled = false;
    task_number(observer, task);
    return task;
}

struct call_label tracepoints_label_call(struct observer *observer, struct syscall_id id)
{
    struct call_label *known = id.number < SYSCALL_NUMBERS
                                   ? &observer->calls[id.table == TABLE_COMPAT][id.number]
                                   : &(struct call_label){0};
    if (!known->label) {
        AUTO_BUFFER struct buffer text = {0};
        known->argument_count = sched_events_describe_call(&observer->events, id, &text);
        known->label = journal_label(&observer->journal, text.data, text.size);
        if (syscall_is(syscall_find(id), "futex_waitv"))
            caveats_tell(observer, CAVEAT_FUTEX_WAITV);
    }
    return *known;
}

static void set_call(struct observer *observer, struct task *task, uint64_t number)
{
    const struct space *space = map_get(&observer->spaces.by_pid, (uint64_t)task->pid);
    task->call_id = syscall_id(number, space && space->is_compat);
    task->call = tracepoints_label_call(observer, task->call_id);
}

static void take_enter(struct observer *observer, const struct seen *seen)
{
    struct task *launcher =
        observer->launched ? map_get(&observer->tasks, (uint64_t)seen->task) : NULL;
    if (launcher && launcher->awaits_exec &&
        syscall_find(syscall_id(seen->values[0], false))->traits & CALL_EXECUTES) {
        launcher->cpu = seen->cpu;
        tasks_promote(observer, launcher);
    }
    struct task *task = author_of(observer, seen);
    if (!task)
        return;
    set_call(observer, task, seen->values[0]);
    task->call_ns = seen->time_ns;
    memcpy(task->arguments, &seen->values[1], sizeof task->arguments);
    struct moment moment = {MOMENT_ENTER, seen->cpu, .thread = task->number,
                            .count = 1 + task->call.argument_count};
    memcpy(moment.values, seen->values, sizeof moment.values);
    moment.values[0] = journal_use(&observer->journal, task->call.label);
    journal_add(&observer->journal, &moment);
}

/* perf does not tell of mremap. */
static void end_remap(struct observer *observer, const struct task *task, int64_t result)
{
    if (task && !syscall_errno(result))
        space_remap(spaces_find(&observer->spaces, task->pid), task->arguments[0], (uint64_t)result,
                    task->arguments[2]);
}

static void take_remap(struct observer *observer, const struct seen *seen)
{
    struct task *task = map_get(&observer->tasks, (uint64_t)seen->task);
    if (seen->kind == SEEN_REMAPPED) {
        end_remap(observer, task, (int64_t)seen->values[0]);
    } else if (task) {
        task->arguments[0] = seen->values[0];
        task->arguments[2] = seen->values[1];
    }
}

static void end_call(struct observer *observer, struct task *task, int64_t result)
{
    const struct sched_options *options = &observer->options;
    const struct syscall *call = syscall_find(task->call_id);
    const int64_t elapsed_ns = observer->journal.now_ns - task->call_ns;
    if (call->name && *call->name == 'm' && syscall_is(call, "mremap"))
        end_remap(observer, task, result);
    if (options->call_trigger_ns && elapsed_ns >= options->call_trigger_ns &&
        (*options->trigger_call ? syscall_is(call, options->trigger_call)
                                : !(call->traits & CALL_IDLES)))
        trigger(observer, task, elapsed_ns, true);
}

/* The call that was entered is the one that counts: a sigreturn or an exec changes the number. */
static void take_exit(struct observer *observer, const struct seen *seen)
{
    struct task *task = author_of(observer, seen);
    const bool was_entered = task && task->call.label;
    if (!task || (!was_entered && (int64_t)seen->values[0] < 0))
        return;
    if (!was_entered)
        set_call(observer, task, seen->values[0]);
    const uint32_t label = journal_use(&observer->journal, task->call.label);
    NOTE(&observer->journal, MOMENT_EXIT, seen->cpu, .thread = task->number,
         MOMENT_VALUES(label, moment_signed((int64_t)seen->values[1])));
    if (was_entered)
        end_call(observer, task, (int64_t)seen->values[1]);
    task->call = (struct call_label){0};
}

/* The kernel's own addresses are secret, and copying a stack runs into pages that are absent. */
static void take_fault(struct observer *observer, const struct seen *seen)
{
    const uint64_t address = seen->values[0], error_code = seen->values[1];
    const struct task *task = map_get(&observer->tasks, (uint64_t)seen->task);
    uint32_t label;
    if (!(error_code & FROM_USER) && ((int64_t)address < 0 || (task && task->is_sampled)))
        return;
    if (!(task = author_of(observer, seen)))
        return;
    const enum fault_kind kind =
        space_classify(spaces_find(&observer->spaces, task->pid), address, error_code, &label);
    journal_use(&observer->journal, label);
    NOTE(&observer->journal, MOMENT_FAULT, seen->cpu, .thread = task->number,
         MOMENT_VALUES(kind, label, address));
}

static struct trace_text softirq_name(uint64_t number)
{
    static const char *const names[] = {"HI",       "TIMER",   "NET_TX", "NET_RX",  "BLOCK",
                                        "IRQ_POLL", "TASKLET", "SCHED",  "HRTIMER", "RCU"};
    const char *name = number < COUNT_OF(names) ? names[number] : "unknown";
    return (struct trace_text){name, strlen(name)};
}

/* Without calls, only time shows that a thread has gone back to its work. */
static bool follows_interrupt(const struct observer *observer, const struct seen *seen)
{
    const int64_t end_ns = observer->cpus[seen->cpu].interrupted_ns;
    return end_ns &&
           (observer->events.topics & TOPIC_CALLS || seen->time_ns - end_ns < INTERRUPT_TAIL_NS);
}

/* What a thread sends over loopback is received in a softirq that it runs itself. */
static void take_interrupt(struct observer *observer, const struct seen *seen)
{
    struct observed_cpu *cpu = &observer->cpus[seen->cpu];
    struct task *task = map_get(&observer->tasks, (uint64_t)seen->task);
    const bool is_soft = seen->kind == SEEN_SOFTIRQ;
    const struct trace_text name = is_soft ? softirq_name(seen->values[0]) : seen->texts[0];
    if (is_soft) {
        if (!follows_interrupt(observer, seen))
            cpu->interrupted_ns = 0;
        cpu->has_own_softirq =
            seen->values[0] == NET_RX_SOFTIRQ && !cpu->interrupted_ns && seen->task;
    }
    if (!task_is_traced(task) && !observer->is_whole_system)
        return;
    if (task && task->state == STATE_UNKNOWN) {
        task->state = STATE_RUNNING;
        task->cpu = seen->cpu;
    }
    const uint32_t label = journal_use(
        &observer->journal, journal_label(&observer->journal, name.bytes ?: "", name.size));
    const uint64_t number = task_number(observer, task);
    NOTE(&observer->journal, MOMENT_INTERRUPT, seen->cpu, .thread = number,
         MOMENT_VALUES(label, is_soft));
}

static void take_interrupt_end(struct observer *observer, const struct seen *seen)
{
    struct observed_cpu *cpu = &observer->cpus[seen->cpu];
    if (seen->kind == SEEN_IRQ_END ? !cpu->has_own_softirq : cpu->interrupted_ns != 0)
        cpu->interrupted_ns = seen->time_ns;
    if (seen->kind == SEEN_SOFTIRQ_END)
        cpu->has_own_softirq = false;
    NOTE(&observer->journal, MOMENT_INTERRUPT_END, seen->cpu);
}

static void take_disk(struct observer *observer, const struct seen *seen)
{
    const struct task *task = author_of(observer, seen);
    if (task || observer->is_whole_system)
        disks_begin(&observer->disks, &observer->journal, seen, task ? task->number : 0);
}

static void take_disk_end(struct observer *observer, const struct seen *seen)
{
    disks_end(&observer->disks, &observer->journal, seen);
}

static void take_lock(struct observer *observer, const struct seen *seen)
{
    enum { SPINS = 1, READS = 2, WRITES = 4, IS_MUTEX = 32 };
    const struct task *task = author_of(observer, seen);
    const uint64_t flags = seen->values[1];
    if (!task)
        return;
    if (observer->lock_numbers.count == MAX_NUMBERED_LOCKS)
        map_free(&observer->lock_numbers);
    uint64_t *number = &map_put(&observer->lock_numbers, seen->values[0])->number;
    *number = *number ?: ++observer->lock_count;
    const enum lock_kind kind = flags & READS                           ? LOCK_KERNEL_READ
                                : flags & WRITES                        ? LOCK_KERNEL_WRITE
                                : (flags & (SPINS | IS_MUTEX)) == SPINS ? LOCK_KERNEL_SPIN
                                                                        : LOCK_KERNEL_MUTEX;
    NOTE(&observer->journal, seen->kind == SEEN_LOCK ? MOMENT_LOCK : MOMENT_LOCK_END, seen->cpu,
         .thread = task->number, .count = 1 + (seen->kind == SEEN_LOCK), .values = {*number, kind});
}

void tracepoints_take(struct observer *observer, const struct seen *seen)
{
    static void (*const takers[SEEN_KINDS])(struct observer *, const struct seen *) = {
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
    observer->journal.now_ns = seen->time_ns;
    takers[seen->kind](observer, seen);
}
