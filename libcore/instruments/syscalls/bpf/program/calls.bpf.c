// SPDX-License-Identifier: MIT OR GPL-2.0-only

/* Follows the system calls of the traced tasks: a record each, or totals. */

#include "libcore/instruments/syscalls/bpf/program/disks.h"
#include "libcore/instruments/syscalls/bpf/program/mappings.h"
#include "libcore/instruments/syscalls/bpf/program/rings.h"
#include "libcore/instruments/syscalls/bpf/program/totals.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

enum { MAX_HELD_SIZE = sizeof(struct wire_entry) + WIRE_HELD_TEXT, HELD_TOO_LONG_NS = 500000000 };

/* Anything more that is sent for a call has to find its entry there. */
static __always_inline bool hold_entry(struct wire_task *state, const struct draft *draft)
{
    const __u64 size = BOUNDED(sizeof draft->entry + draft->text_size, MAX_HELD_SIZE);
    state->held_size = 0;
    if (settings.stacks || state->unread_paths[0] || state->unread_paths[1] || !size ||
        bpf_probe_read_kernel(&state->held.entry, size, &draft->entry))
        return false;
    state->held_size = size;
    return true;
}

/* Whether the call is one to show. */
static __always_inline bool send_entry(struct task_struct *task, struct wire_task *state,
                                       const struct pt_regs *registers, enum program program)
{
    const volatile struct wire_plan *plan = plan_of(state->compat & 1, state->number);
    struct draft *draft = plan->wanted || plan->explains_disks ? draft_for(program) : NULL;
    if (!draft)
        return false;

    struct wire_entry *entry = &draft->entry;
    arch_arguments(registers, state->compat, entry->arguments);
    if (!plan->wanted) {
        state->file = (__u64)file_of(task, (int)entry->arguments[0]);
        return false;
    }
    if (argument_at(draft, plan->map_flags) & MAP_ANONYMOUS)
        return false;
    begin_entry(entry, task, state, state->tid);
    entry->number = state->number;
    entry->table = state->compat;
    state->file = (__u64)add_operands(draft, task, plan, NULL);
    state->advancing_fd = plan->advances ? (int)entry->arguments[0] : -1;
#pragma unroll
    for (int i = 0; i < WIRE_OPERANDS; i++)
        state->unread_paths[i] = entry->paths[i].flags & WIRE_PATH_UNREAD
                                     ? argument_at(draft, plan->operands[i].path)
                                     : 0;
    state->entry_lost = !hold_entry(state, draft) && !send_draft(draft);
    if (settings.stacks && !state->entry_lost)
        send_stack(task, state->tid);
    return true;
}

/* Whether the call is one to count or show. */
static __always_inline bool begin_call(struct task_struct *task, struct wire_task *state,
                                       const struct pt_regs *registers, enum program program)
{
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
    if (state->awaits_exec)
        read_usage(task, state->usage);
    state->awaits_exec = false;
    /* The kernel skips a program while another task is preempted inside it. */
    if (state->entered_ns)
        count_lost();
    state->entered_ns = 0;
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
    if (!state)
        return 0;
    /* An exec that we did not see begin has no arguments left to show. */
    state->in_call = state->has_executed = true;
    struct draft *draft = state->entered_ns && state->unread_paths[0] ? draft_for(ON_EXEC) : NULL;
    if (!draft)
        return 0;
    state->unread_paths[0] = 0;
    const long size =
        bpf_probe_read_kernel_str(draft->exit_text, WIRE_PATH_MAX, context[2]->filename);
    draft->exit = (struct wire_exit){.header = {.kind = WIRE_PROGRAM, .key = state->tid},
                                     .name_sizes = {size}};
    if (size > 0 && !state->entry_lost)
        send(&draft->exit, sizeof draft->exit + BOUNDED(size, WIRE_PATH_MAX));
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

/* Taken afterwards, since an append does not start where the position was. */
static __always_inline __s64 position_of(const struct task_struct *task, int fd)
{
    const struct file *file = file_of(task, fd);
    return file && is_regular(BPF_CORE_READ(file, f_inode)) ? BPF_CORE_READ(file, f_pos) : -1;
}

static __always_inline bool send_exit(const struct task_struct *task, struct wire_task *state,
                                      __s64 result, __u64 elapsed_ns)
{
    const __u32 held_size = state->held_size;
    state->held.exit = (struct wire_exit){
        .header = {.kind = held_size ? WIRE_CALL : WIRE_EXIT, .key = state->tid},
        .result = result,
        .position = state->advancing_fd < 0 ? -1 : position_of(task, state->advancing_fd),
        .entered_ns = state->entered_ns,
        .elapsed_ns = elapsed_ns,
        .lost_calls = counters.lost_calls,
        .waited = task->nvcsw != state->voluntary_switches,
    };
    if (held_size)
        return send(&state->held, sizeof state->held.exit + BOUNDED(held_size, MAX_HELD_SIZE));

    struct draft *draft = state->entry_lost ? NULL : draft_for(ON_EXIT);
    if (!draft)
        return false;
    draft->exit = state->held.exit;
    draft->exit.name_sizes[0] = add_unread_name(draft, state->unread_paths[0]);
    draft->exit.name_sizes[1] = add_unread_name(draft, state->unread_paths[1]);
    return send(&draft->exit,
                sizeof draft->exit + BOUNDED(draft->text_size, sizeof draft->exit_text));
}

/* A call has no entry if it began before we came, or if seccomp refused it. */
static __always_inline bool begin_late(struct task_struct *task, struct wire_task *state,
                                       const struct pt_regs *registers)
{
    const long number = arch_call_number(registers);
    state->number = number;
    return number >= 0 && begin_call(task, state, registers, ON_EXIT);
}

static __always_inline void end_call(struct task_struct *task, struct wire_task *state,
                                     __s64 result, bool is_timed)
{
    const __u64 now_ns = bpf_ktime_get_ns();
    const __u64 elapsed_ns = is_timed ? now_ns - state->entered_ns : WIRE_UNTIMED;
    state->entered_ns = state->entered_ns ?: now_ns;
    if (!(settings.count_only ? add_to_totals(state, result, elapsed_ns)
                              : send_exit(task, state, result, elapsed_ns)))
        count_lost();
    state->entered_ns = 0;
    state->calls++;
}

SEC("tp_btf/sys_exit")
int on_exit(const __u64 *context)
{
    const struct pt_regs *registers = *(const struct pt_regs *const *)context;
    struct task_struct *task = bpf_get_current_task_btf();
    /* A call that was seen to begin ends too, even if it took its thread out of the scope. */
    struct wire_task *state = state_of(task);
    if (!state || !state->in_call)
        state = traced_state(task);
    if (!state || state->awaits_exec)
        return 0;

    const bool is_timed = state->in_call;
    state->in_call = false;
    const bool is_wanted = is_timed ? state->entered_ns != 0 : begin_late(task, state, registers);
    const __s64 result = state->compat ? (__s32)context[1] : (__s64)context[1];
    if (is_wanted)
        end_call(task, state, result, is_timed);
    state->file = 0;
    if (settings.stacks)
        send_new_code(task, state, registers, result);
    /* A thread that execs takes over the main thread's id. */
    if (task == task->group_leader)
        state->tid = state->pid;
    return 0;
}

/* The child returns from a call that is its parent's, and is not counted twice. */
SEC("tp_btf/sched_process_fork")
int on_fork(struct task_struct **context)
{
    struct task_struct *parent = context[0], *child = context[1];
    const struct wire_task *leader = state_of(parent->group_leader);
    const bool is_thread = child->group_leader != child;
    if (!leader || (settings.scope == WIRE_FOLLOWED && !leader->role.followed))
        return 0;
    struct wire_task *state = make_state(child);
    if (!state)
        return 0;
    state->role = leader->role;
    state->role.muted &= is_thread;
    state->outside_cgroup = leader->outside_cgroup;
    state->in_call = true;
    state->number = -1;
    introduce(child, state);
    if (settings.stacks && !is_thread && !state->role.ours)
        send_news(WIRE_FORKED, state->pid, leader->pid);
    return 0;
}

/* By an exec, or of its own accord. Arguments: the task and its new name. */
SEC("tp_btf/task_rename")
int on_rename(struct task_struct **context)
{
    struct task_struct *task = context[0];
    if (task != task->group_leader || task->flags & PF_KTHREAD ||
        !name_matches((const char *)context[1], false) ||
        !visible_id(BPF_CORE_READ(task, thread_pid)))
        return 0;
    struct wire_task *state = make_state(task);
    if (state)
        state->role.followed = true;
    return 0;
}

/* The kernel books a running task's time only at each tick, and a short life may see none. */
static __always_inline __u64 unbooked_cpu_ns(const struct wire_task *state, const __u64 *usage)
{
    enum { LONGEST_TICK_NS = 10000000 };
    const __u64 unbooked = usage[WIRE_CLOCK_NS] - state->cpu_clock_lag_ns - usage[WIRE_CPU_NS];
    return unbooked <= LONGEST_TICK_NS ? unbooked : 0;
}

SEC("tp_btf/sched_process_exit")
int on_death(void)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct wire_task *state = state_of(task);
    if (!state || !state->introduced)
        return 0;
    state->exited = true;
    if (settings.stacks && task->signal->live.counter == 0)
        send_news(WIRE_GONE, state->pid, 0);
    if (!settings.count_only || !is_shown(task, state))
        return 0;
    __u64 usage[WIRE_USAGES];
    read_usage(task, usage);
    usage[WIRE_CPU_NS] += unbooked_cpu_ns(state, usage);
#pragma unroll
    for (int i = 0; i < WIRE_USAGES; i++)
        __sync_fetch_and_add(&counters.exited_usage[i], usage[i] - state->usage[i]);
    return 0;
}

SEC("iter/task")
int list_threads(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    if (!task || task->exit_state || task->flags & PF_KTHREAD)
        return 0;
    struct wire_task *state = find_state(task, settings.scope == WIRE_EVERYTHING);
    if (!is_shown(task, state) || state->awaits_exec || state->exited)
        return 0;

    const struct pt_regs *registers = as_pointer(bpf_task_pt_regs(task));
    struct wire_thread thread = {.pid = state->pid, .tid = state->tid, .calls = state->calls};
    __builtin_memcpy(thread.name, task->comm, WIRE_NAME_SIZE);
    __builtin_memcpy(thread.process_name, task->group_leader->comm, WIRE_NAME_SIZE);
    if (state->seen) {
        thread.entered_ns = state->entered_ns;
        thread.in_call = thread.entered_ns != 0;
        thread.is_sent = thread.in_call && !state->entry_lost && !state->held_size;
        thread.is_held = thread.in_call && state->held_size &&
                         bpf_ktime_get_ns() - thread.entered_ns > HELD_TOO_LONG_NS;
        thread.number = state->number;
        thread.compat = state->compat;
    } else if (task->__state && !state->in_call && arch_stack_pointer(registers)) {
        thread.number = arch_call_number(registers);
        thread.in_call = (int)thread.number >= 0;
        thread.compat = arch_is_compat(task);
    }
    arch_arguments(registers, thread.compat, thread.arguments);
    read_usage(task, thread.usage);
#pragma unroll
    for (int i = 0; i < WIRE_USAGES; i++)
        thread.usage[i] -= state->usage[i];
    bpf_seq_write(context->meta->seq, &thread, sizeof thread);
    if (thread.is_held) {
        bpf_seq_write(context->meta->seq, &state->held, sizeof state->held);
        bpf_seq_write(context->meta->seq, &state->entered_ns, sizeof state->entered_ns);
    }
    return 0;
}
