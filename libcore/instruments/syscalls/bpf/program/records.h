#pragma once

/* Sends a record as a call begins, and another as it ends. The loader pairs them. */

#include "libcore/instruments/syscalls/bpf/program/paths.h"
#include "libcore/linux/bpf/program/heap_copy.h"

#ifdef FOR_aarch64
#include "libcore/linux/bpf/program/arch_aarch64.h"
#else
#include "libcore/linux/bpf/program/arch_x86_64.h"
#endif

enum { MAP_ANONYMOUS = 0x20, LOWEST_ADDRESS = 0x10000 };

enum program { ON_ENTER, ON_EXIT, ON_EXEC, ON_SUBMIT, ON_QUEUE, PROGRAMS };

/* The loader sizes it. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} records SEC(".maps");

/* One for each program, since one can preempt another but never itself. */
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, PROGRAMS);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct draft));
} drafts SEC(".maps");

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

static __always_inline void send_news(enum wire_kind kind, __u32 pid, __u64 key)
{
    send(&(struct wire_header){.kind = kind, .pid = pid, .key = key}, sizeof(struct wire_header));
}

/* The last number is unassigned, and its plan stands for those beyond. */
static __always_inline const volatile struct wire_plan *plan_of(__u64 table, __u64 number)
{
    const __u64 index = table * WIRE_NUMBERS + (number < WIRE_NUMBERS ? number : WIRE_NUMBERS - 1);
    return settings.plans[0] + BOUNDED(index, WIRE_DISK * WIRE_NUMBERS - 1);
}

static __always_inline void begin_entry(struct wire_entry *entry, const struct task_struct *task,
                                        const struct wire_task *state, __u64 key)
{
    entry->header = (struct wire_header){.kind = WIRE_ENTRY, .pid = state->pid, .key = key};
    entry->tid = state->tid;
    entry->detail_size = 0;
    __builtin_memcpy(entry->process_name, task->group_leader->comm, WIRE_NAME_SIZE);
    __builtin_memset(entry->paths, 0, sizeof entry->paths);
}

/* It comes first in the text. A small number is no address, and trying it would cost a fault. */
static __always_inline void add_detail(struct draft *draft, const volatile struct wire_plan *plan)
{
    const __u64 address = argument_at(draft, plan->detail_address);
    const __u32 given = argument_at(draft, plan->detail_size_argument);
    __u64 size = plan->detail_size;
    size = plan->detail_size_argument != WIRE_NO_ARGUMENT && given < size ? given : size;
    if (address >= LOWEST_ADDRESS &&
        !bpf_probe_read_user(draft->entry_text, BOUNDED(size, WIRE_DETAIL_MAX),
                             as_pointer(address)))
        draft->text_size = draft->entry.detail_size = size;
}

/* `file`, unless NULL, stands for the first descriptor. Returns the file of that descriptor. */
static __always_inline struct file *add_operands(struct draft *draft,
                                                 const struct task_struct *task,
                                                 const volatile struct wire_plan *plan,
                                                 struct file *file)
{
    if (plan->detail_size)
        add_detail(draft, plan);
#pragma unroll
    for (int i = 0; i < WIRE_OPERANDS; i++) {
        const struct wire_operand operand = {plan->operands[i].fd, plan->operands[i].path,
                                             plan->operands[i].verbatim};
        struct file *found =
            add_operand(draft, &draft->entry.paths[i], task, operand, i == 0 ? file : NULL);
        file = i == 0 ? found : file;
    }
    return file;
}

static __always_inline bool send_draft_with(struct draft *draft, __u64 flags)
{
    return draft->text_size <= MAX_TEXT_SIZE &&
           !bpf_ringbuf_output(&records, &draft->entry,
                               sizeof draft->entry + BOUNDED(draft->text_size, MAX_TEXT_SIZE),
                               flags);
}

static __always_inline bool send_draft(struct draft *draft)
{
    return send_draft_with(draft, BPF_RB_NO_WAKEUP);
}

struct stack_copy {
    __u64 key, address;
};

/* The stack ends at the first page that is not there. */
static long send_piece(__u64 index, const struct stack_copy *copy)
{
    struct wire_stack *piece = bpf_ringbuf_reserve(&records, sizeof *piece, 0);
    if (!piece)
        return 1;
    piece->header = (struct wire_header){.kind = WIRE_STACK, .key = copy->key};
    piece->address = copy->address + index * WIRE_PIECE_SIZE;
    if (bpf_probe_read_user(piece->bytes, sizeof piece->bytes, as_pointer(piece->address))) {
        bpf_ringbuf_discard(piece, BPF_RB_NO_WAKEUP);
        return 1;
    }
    bpf_ringbuf_submit(piece, BPF_RB_NO_WAKEUP);
    return 0;
}

static __always_inline bool send_copy_piece(void *context __attribute__((unused)),
                                            struct copy_machine *machine, __u64 size)
{
    return send(&machine->piece, size);
}

/* The loader unwinds it, since the kernel could only follow frame pointers. */
static __always_inline void send_stack(struct task_struct *task, __u64 key)
{
    const struct pt_regs *registers = as_pointer(bpf_task_pt_regs(task));
    struct stack_copy copy = {key, arch_stack_pointer(registers) & -(__u64)WIRE_PIECE_SIZE};
    struct wire_state *state = copy.address && !(task->flags & PF_KTHREAD)
                                   ? bpf_ringbuf_reserve(&records, sizeof *state, 0)
                                   : NULL;
    if (!state)
        return;
    state->header = (struct wire_header){.kind = WIRE_STATE, .key = key};
    state->compat = arch_registers(registers, state->registers);
    bpf_ringbuf_submit(state, BPF_RB_NO_WAKEUP);
    bpf_loop(WIRE_STACK_PIECES, send_piece, &copy, 0);
    send_heap_copies(NULL, WIRE_COPIES, key);
}

/* For work that ends apart from the thread that began it. */
static __always_inline void send_completion(__u64 key, __s64 result, __u64 entered_ns)
{
    struct wire_exit exit = {
        .header = {.kind = WIRE_EXIT, .key = key},
        .result = result,
        .position = -1,
        .entered_ns = entered_ns,
        .elapsed_ns = result == WIRE_NO_RESULT ? WIRE_UNTIMED : bpf_ktime_get_ns() - entered_ns,
        .lost_calls = counters.lost_calls,
    };
    if (!send(&exit, sizeof exit))
        count_lost();
}

/* When each such piece of work began, by its address. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 16384);
    __type(key, __u64);
    __type(value, __u64);
} open_calls SEC(".maps");

/* Whether its completion will be sent. One that is still there was missed. */
static __always_inline bool send_beginning(struct draft *draft)
{
    const __u64 key = draft->entry.header.key, now_ns = bpf_ktime_get_ns();
    if (bpf_map_delete_elem(&open_calls, &key) == 0)
        count_lost();
    if (bpf_map_update_elem(&open_calls, &key, &now_ns, BPF_ANY) == 0 && send_draft(draft))
        return true;
    bpf_map_delete_elem(&open_calls, &key);
    count_lost();
    return false;
}

static __always_inline void send_ending(__u64 key, __s64 result)
{
    const __u64 *entered_ns = bpf_map_lookup_elem(&open_calls, &key);
    if (!entered_ns)
        return;
    send_completion(key, result, *entered_ns);
    bpf_map_delete_elem(&open_calls, &key);
}
