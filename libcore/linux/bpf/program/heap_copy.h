#pragma once

/*
 * Runs the current thread's copy plan (copy_plan/wire.h), for any kind of program. The file that
 * includes this defines send_copy_piece().
 *
 * The verifier checks a global function once, however often it is called. So the loops are nested
 * in such functions, which needs nothing that came after Linux 5.10. They name no type of the
 * kernel's, so that libbpf need not read those.
 */

#include "libcore/linux/bpf/program/kernel.h"

static __always_inline bool copy_read(void *context __attribute__((unused)), void *out, __u64 size,
                                      __u64 address)
{
    return !bpf_probe_read_user(out, size, as_pointer(address));
}

/* One that fills the room may have been cut. */
static __always_inline __u64 copy_read_text(void *context __attribute__((unused)), char *out,
                                            __u64 capacity, __u64 address)
{
    const __u64 size = bpf_probe_read_user_str(out, capacity, as_pointer(address));
    return size < capacity ? size : 0;
}

#include "libcore/linux/copy_plan/machine.h"

enum { COPY_ROUND_STEPS = 32, COPY_UPID_SIZE = 16 };

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct copy_settings);
} copy_setup SEC(".maps");

/* The loader sizes it. The plans of programs that have ended drop out. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __type(key, struct copy_plan_key);
    __type(value, struct copy_plan);
} copy_plans SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct copy_machine));
} copy_machines SEC(".maps");

/* Sends the first `size` bytes of the machine's piece, and says whether it could. */
static __always_inline bool send_copy_piece(void *context, struct copy_machine *machine,
                                            __u64 size);

static __always_inline struct copy_machine *copy_machine_of_cpu(void)
{
    return bpf_map_lookup_elem(&copy_machines, &(__u32){0});
}

static __always_inline __u64 copy_kernel_word(__u64 address, __u64 offset)
{
    __u64 word = 0;
    bpf_probe_read_kernel(&word, sizeof word, as_pointer(address + offset));
    return word;
}

/* The child of a vfork runs on its parent's stack, so its frames are those of that thread. */
static __always_inline void copy_start_for(struct copy_machine *machine,
                                           const struct copy_settings *setup, __u64 task)
{
    if (copy_kernel_word(task, setup->vfork_done))
        task = copy_kernel_word(task, setup->real_parent);
    const __u64 pid = copy_kernel_word(task, setup->thread_pid);
    const __u64 level = (__u32)copy_kernel_word(pid, setup->level);
    const __u32 tid = copy_kernel_word(pid, setup->numbers + level * COPY_UPID_SIZE);
    copy_machine_start(machine, tid, copy_kernel_word(task, setup->group_leader) == task);
}

/* Before Linux 6.2 the member is two pointers. Since then it is one, and a free mutex follows. */
static __always_inline bool copy_has_perf_events(const struct copy_settings *setup, __u64 task)
{
    return copy_kernel_word(task, setup->perf_event_ctxp) ||
           copy_kernel_word(task, setup->perf_event_ctxp + sizeof(void *));
}

/* False if the thread has no plan, or if a program that this one has preempted has the machine. */
__noinline int copy_begin(void)
{
    const struct copy_settings *setup = bpf_map_lookup_elem(&copy_setup, &(__u32){0});
    if (!setup || !setup->is_on)
        return false;
    const __u64 task = bpf_get_current_task();
    if (setup->needs_perf_events && !copy_has_perf_events(setup, task))
        return false;
    const __u64 mm = copy_kernel_word(task, setup->mm);
    if (!mm)
        return false;
    const struct copy_plan_key key = {.code_end = copy_kernel_word(mm, setup->end_code),
                                      .stack_start = copy_kernel_word(mm, setup->start_stack)};
    const struct copy_plan *plan = bpf_map_lookup_elem(&copy_plans, &key);
    struct copy_machine *machine = copy_machine_of_cpu();
    if (!plan || !machine)
        return false;
    __sync_fetch_and_add(&machine->users, 1);
    if (*(volatile __u32 *)&machine->users != 1) {
        __sync_fetch_and_add(&machine->users, -1);
        return false;
    }
    bpf_probe_read_kernel(&machine->plan, sizeof machine->plan, plan);
    copy_start_for(machine, setup, task);
    return true;
}

/* These three give an enum copy_progress. */

__noinline int copy_take_step(void)
{
    struct copy_machine *machine = copy_machine_of_cpu();
    return machine ? (int)copy_machine_step(machine, NULL) : COPY_IS_DONE;
}

__noinline int copy_take_round(void)
{
    int progress = COPY_GOES_ON;
    for (int i = 0; i < COPY_ROUND_STEPS && progress == COPY_GOES_ON; i++)
        progress = copy_take_step();
    return progress;
}

__noinline int copy_fill_piece(void)
{
    int progress = COPY_GOES_ON;
    for (int i = 0; i < COPY_PIECE_STEPS / COPY_ROUND_STEPS && progress == COPY_GOES_ON; i++)
        progress = copy_take_round();
    return progress;
}

enum copy_outcome { COPY_NONE, COPY_SENT, COPY_LOST };

/* Each piece gets the tag and the key. */
static __always_inline enum copy_outcome send_heap_copies(void *context, __u64 tag, __u64 key)
{
    struct copy_machine *machine = copy_begin() ? copy_machine_of_cpu() : NULL;
    if (!machine)
        return COPY_NONE;
    machine->piece.tag = tag;
    machine->piece.key = key;
    bool is_sent = true, is_done = false;
#pragma nounroll
    for (int i = 0; i < COPY_PIECES && is_sent && !is_done; i++) {
        is_done = copy_fill_piece() == COPY_IS_DONE;
        is_sent = send_copy_piece(
            context, machine,
            COPY_PIECE_SIZE(BOUNDED(machine->piece.size, sizeof machine->piece.bytes)));
        copy_machine_next_piece(machine);
    }
    __sync_fetch_and_add(&machine->users, -1);
    return is_sent ? COPY_SENT : COPY_LOST;
}
