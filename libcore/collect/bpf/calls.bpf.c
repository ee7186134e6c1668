// SPDX-License-Identifier: MIT OR GPL-2.0-only

/* Follows the system calls of the marked tasks and their children: a record each, or totals. */

#include "libcore/collect/bpf/arch_x86_64.h"
#include "libcore/collect/bpf/paths.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

enum { MAP_ANONYMOUS = 0x20, MAX_ERRNO = 4095, MAX_NAMESPACE_LEVELS = 33, MAX_RACES = 8 };

enum program { ON_ENTER, ON_EXIT, ON_EXEC, PROGRAMS };

const volatile struct wire_settings settings;
struct wire_counters counters;

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct wire_task);
} tasks SEC(".maps");

/* The loader sizes this and `totals`. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} records SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __type(key, struct wire_totals_key);
    __type(value, struct wire_totals);
} totals SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct wire_totals);
} zero_totals SEC(".maps");

/* One for each program, since one can preempt another but never itself. */
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, PROGRAMS);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct draft));
} drafts SEC(".maps");

static __always_inline void count_lost(void)
{
    __sync_fetch_and_add(&counters.lost_calls, 1);
}

static __always_inline struct wire_task *state_of(struct task_struct *task)
{
    return bpf_task_storage_get(&tasks, task, NULL, 0);
}

/* A task's id as the loader's shell sees it. */
static __noinline __u32 visible_id(const struct task_struct *task)
{
    const struct pid *pid = BPF_CORE_READ(task, thread_pid);
    const __u32 deepest = BPF_CORE_READ(pid, level);
    const void *first = (const void *)pid + bpf_core_field_offset(struct pid, numbers);
    for (__u64 level = 0; level < MAX_NAMESPACE_LEVELS && level <= deepest; level++) {
        const struct upid *number = first + level * bpf_core_type_size(struct upid);
        if (BPF_CORE_READ(number, ns, ns.inum) == settings.pid_namespace)
            return BPF_CORE_READ(number, nr);
    }
    return 0;
}

/* The task's state if it is traced. Threads older than the mark get theirs from the main one. */
static __always_inline struct wire_task *traced_state(struct task_struct *task)
{
    struct wire_task *state = state_of(task);
    if (state || !state_of(task->group_leader))
        return state;
    state = bpf_task_storage_get(&tasks, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (!state)
        count_lost();
    return state;
}

static __always_inline struct draft *draft_for(__u32 program)
{
    struct draft *draft = bpf_map_lookup_elem(&drafts, &program);
    if (draft)
        draft->text_size = 0;
    return draft;
}

/* Waking the reader would cost more than the rest together, so it looks in by the clock. */
static __always_inline bool send(void *record, __u64 size)
{
    return bpf_ringbuf_output(&records, record, size, BPF_RB_NO_WAKEUP) == 0;
}

/* Whether the call is one to show. */
static __always_inline bool send_entry(struct task_struct *task, struct wire_task *state,
                                       const struct pt_regs *registers, enum program program)
{
    /* The last number is unassigned, and its plan stands for those beyond. */
    const __u64 number = state->number < WIRE_NUMBERS ? state->number : WIRE_NUMBERS - 1;
    /* It has to stay volatile, or the compiler takes the zeros that the loader replaces. */
    const volatile struct wire_plan *plan =
        &settings.plans[state->compat & 1][number & (WIRE_NUMBERS - 1)];
    struct draft *draft = plan->wanted ? draft_for(program) : NULL;
    if (!draft)
        return false;

    struct wire_entry *entry = &draft->entry;
    arch_arguments(registers, state->compat, entry->arguments);
    if (argument_at(draft, plan->map_flags) & MAP_ANONYMOUS)
        return false;
    entry->kind = WIRE_ENTRY;
    entry->pid = state->pid;
    entry->tid = state->tid;
    entry->number = state->number;
    entry->compat = state->compat;
    __builtin_memcpy(entry->process_name, task->group_leader->comm, WIRE_NAME_SIZE);
#pragma unroll
    for (int i = 0; i < WIRE_OPERANDS; i++) {
        const struct wire_operand operand = {plan->operands[i].fd, plan->operands[i].path,
                                             plan->operands[i].verbatim};
        add_operand(draft, &entry->paths[i], task, operand);
        state->unread_paths[i] =
            entry->paths[i].flags & WIRE_PATH_UNREAD ? argument_at(draft, operand.path) : 0;
    }
    const __u64 text_size = draft->text_size;
    state->entry_lost = text_size > MAX_TEXT_SIZE || !send(entry, sizeof *entry + text_size);
    return true;
}

/* Whether the call is one to count or show. */
static __always_inline bool begin_call(struct task_struct *task, struct wire_task *state,
                                       const struct pt_regs *registers, enum program program)
{
    if (!state->tid) {
        state->pid = visible_id(task->group_leader);
        state->tid = visible_id(task);
    }
    state->seen = true;
    state->compat = arch_is_compat(task);
    state->wait_ns = 0;
    state->voluntary_switches = task->nvcsw;
    return settings.count_only || send_entry(task, state, registers, program);
}

SEC("tp_btf/sys_enter")
int on_enter(const __u64 *context)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct wire_task *state = traced_state(task);
    if (!state)
        return 0;
    state->number = context[1];
    if (state->awaits_exec && state->number != settings.execve_number)
        return 0;
    state->awaits_exec = false;
    state->in_call = true;
    /* The clock is read last, so that our own work is not part of the call's time. */
    if (begin_call(task, state, *(const struct pt_regs *const *)context, ON_ENTER))
        state->entered_ns = bpf_ktime_get_ns();
    return 0;
}

/* The address of an unread path now means something else. Arguments: task, old pid, program. */
SEC("tp_btf/sched_process_exec")
int on_exec(const struct linux_binprm **context)
{
    struct wire_task *state = state_of(bpf_get_current_task_btf());
    struct draft *draft =
        state && state->entered_ns && state->unread_paths[0] ? draft_for(ON_EXEC) : NULL;
    if (!draft)
        return 0;
    state->unread_paths[0] = 0;
    const long size =
        bpf_probe_read_kernel_str(draft->exit_text, WIRE_PATH_MAX, context[2]->filename);
    draft->exit = (struct wire_exit){.kind = WIRE_PROGRAM, .tid = state->tid, .name_sizes = {size}};
    if (size > 0 && !state->entry_lost)
        send(&draft->exit, sizeof draft->exit + WIRE_PATH_MAX);
    return 0;
}

/* The kernel has faulted in by now any path that could not be read on the way in. */
static __always_inline __u16 add_unread_name(struct draft *draft, __u64 address)
{
    char *end = text_end(draft->exit_text, draft->text_size, WIRE_PATH_MAX);
    if (!address || !end)
        return 0;
    const long size = copy_user_path(end, address);
    draft->text_size += size;
    return size;
}

static __always_inline bool send_exit(const struct task_struct *task, const struct wire_task *state,
                                      __s64 result, __u64 elapsed_ns)
{
    struct draft *draft = state->entry_lost ? NULL : draft_for(ON_EXIT);
    if (!draft)
        return false;
    draft->exit = (struct wire_exit){
        .kind = WIRE_EXIT,
        .tid = state->tid,
        .result = result,
        .entered_ns = state->entered_ns,
        .elapsed_ns = elapsed_ns,
        .lost_calls = counters.lost_calls,
        .waited = task->nvcsw != state->voluntary_switches,
    };
    draft->exit.name_sizes[0] = add_unread_name(draft, state->unread_paths[0]);
    draft->exit.name_sizes[1] = add_unread_name(draft, state->unread_paths[1]);
    const __u64 text_size = draft->text_size;
    return text_size <= sizeof draft->exit_text &&
           send(&draft->exit, sizeof draft->exit + text_size);
}

static __always_inline struct wire_totals *totals_of(const struct wire_task *state)
{
    const struct wire_totals_key key = {state->number, state->compat,
                                        bpf_get_smp_processor_id() % settings.shards};
    struct wire_totals *found = bpf_map_lookup_elem(&totals, &key);
    if (found)
        return found;
    const struct wire_totals *zero = bpf_map_lookup_elem(&zero_totals, &(__u32){0});
    if (zero)
        bpf_map_update_elem(&totals, &key, zero, BPF_NOEXIST);
    return bpf_map_lookup_elem(&totals, &key);
}

static __always_inline bool add_to_totals(const struct wire_task *state, __s64 result,
                                          __u64 elapsed_ns)
{
    struct wire_totals *sum = totals_of(state);
    __u64 bucket = histogram_bucket(elapsed_ns);
    barrier_var(bucket); /* or the compiler drops the check that the verifier needs */
    if (!sum || bucket >= HISTOGRAM_BUCKETS)
        return false;

    __sync_fetch_and_add(&sum->count, 1);
    if (result < 0 && result >= -MAX_ERRNO)
        __sync_fetch_and_add(&sum->errors, 1);
    if (elapsed_ns == WIRE_UNTIMED)
        return true;

    const __u64 wait_ns = state->wait_ns < elapsed_ns ? state->wait_ns : elapsed_ns;
    __sync_fetch_and_add(&sum->buckets[bucket], 1);
    __sync_fetch_and_add(&sum->cpu_ns, elapsed_ns - wait_ns);
    if (wait_ns)
        __sync_fetch_and_add(&sum->wait_ns, wait_ns);
    for (int i = 0; i < MAX_RACES; i++) {
        const __u64 longest = sum->max_ns;
        if (longest >= elapsed_ns ||
            __sync_val_compare_and_swap(&sum->max_ns, longest, elapsed_ns) == longest)
            break;
    }
    return true;
}

/* A call has no entry if it began before we came, or if seccomp refused it. */
static __always_inline bool begin_late(struct task_struct *task, struct wire_task *state,
                                       const struct pt_regs *registers)
{
    const long number = arch_call_number(registers);
    state->number = number;
    return number >= 0 && begin_call(task, state, registers, ON_EXIT);
}

SEC("tp_btf/sys_exit")
int on_exit(const __u64 *context)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct wire_task *state = traced_state(task);
    if (!state || state->awaits_exec)
        return 0;
    const bool is_timed = state->in_call;
    state->in_call = false;
    if (is_timed ? !state->entered_ns
                 : !begin_late(task, state, *(const struct pt_regs *const *)context))
        return 0;

    const __u64 now_ns = bpf_ktime_get_ns();
    const __u64 elapsed_ns = is_timed ? now_ns - state->entered_ns : WIRE_UNTIMED;
    const __s64 result = state->compat ? (__s32)context[1] : (__s64)context[1];
    state->entered_ns = state->entered_ns ?: now_ns;
    if (!(settings.count_only ? add_to_totals(state, result, elapsed_ns)
                              : send_exit(task, state, result, elapsed_ns)))
        count_lost();
    state->entered_ns = 0;
    state->calls++;
    /* A thread that execs takes over the main thread's id. */
    if (task == task->group_leader)
        state->tid = state->pid;
    return 0;
}

/* The child returns from a call that is its parent's, and is not counted twice. */
SEC("tp_btf/sched_process_fork")
int on_fork(struct task_struct **context)
{
    if (!traced_state(bpf_get_current_task_btf()))
        return 0;
    struct wire_task *child =
        bpf_task_storage_get(&tasks, context[1], NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (child)
        child->in_call = true;
    else
        count_lost();
    return 0;
}

/* Parts a call's time on the CPU from its time off it. Arguments: preempted, previous, next. */
SEC("tp_btf/sched_switch")
int on_switch(struct task_struct **context)
{
    struct wire_task *leaving = state_of(context[1]);
    if (leaving && leaving->entered_ns)
        leaving->left_cpu_ns = bpf_ktime_get_ns();
    struct wire_task *arriving = state_of(context[2]);
    if (arriving && arriving->left_cpu_ns) {
        arriving->wait_ns += bpf_ktime_get_ns() - arriving->left_cpu_ns;
        arriving->left_cpu_ns = 0;
    }
    return 0;
}

SEC("iter/task")
int list_threads(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    if (!task || task->exit_state)
        return 0;
    const struct wire_task *state = state_of(task);
    if (state ? state->awaits_exec : !state_of(task->group_leader))
        return 0;

    struct wire_thread thread = {
        .pid = visible_id(task->group_leader), .tid = visible_id(task), .elapsed_ns = -1};
    __builtin_memcpy(thread.name, task->comm, WIRE_NAME_SIZE);
    if (state && state->seen) {
        const __u64 entered_ns = state->entered_ns;
        thread.in_call = entered_ns != 0;
        thread.number = state->number;
        thread.compat = state->compat;
        thread.elapsed_ns = entered_ns ? (__s64)(bpf_ktime_get_ns() - entered_ns) : -1;
        thread.calls = state->calls;
    } else if (task->__state) {
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): how libbpf declares the helper */
        const long number = arch_call_number((const struct pt_regs *)bpf_task_pt_regs(task));
        thread.in_call = number >= 0;
        thread.number = number;
        thread.compat = arch_is_compat(task);
    }
    bpf_seq_write(context->meta->seq, &thread, sizeof thread);
    return 0;
}
