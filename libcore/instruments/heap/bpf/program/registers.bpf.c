// SPDX-License-Identifier: MIT OR GPL-2.0-only

/* Gives the registers that each thread of one process had as it last entered the kernel. */

#include "libcore/instruments/heap/bpf/registers_wire.h"
#include "libcore/linux/bpf/program/pids.h"

#ifdef FOR_x86_64
#include "libcore/linux/bpf/program/arch_x86_64.h"
#else
#include "libcore/linux/bpf/program/arch_aarch64.h"
#endif

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* It has to stay volatile, or the compiler takes the zeros that the loader replaces. */
const volatile struct wire_process wanted;

#ifdef FOR_aarch64
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct user_fpsimd_state {
    unsigned __int128 vregs[32];
};

struct thread_struct {
    struct {
        struct user_fpsimd_state fpsimd_state;
    } uw;
};

/* NOLINTNEXTLINE(bugprone-reserved-identifier): libbpf's way to name another layout of a type */
struct task_struct___with_vectors {
    struct thread_struct thread;
};
#pragma clang attribute pop
#endif

/* On aarch64 a function has to preserve v8 to v15, and compilers spill pointers there. */
static __always_inline void read_kept_vectors(const void *task __attribute__((unused)),
                                              __u64 *words __attribute__((unused)))
{
#ifdef FOR_aarch64
    const struct task_struct___with_vectors *with_vectors = task;
    bpf_core_read(words, WIRE_VECTOR_WORDS * sizeof *words,
                  &with_vectors->thread.uw.fpsimd_state.vregs[8]);
#endif
}

SEC("iter/task")
int list_registers(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    if (!task || task->exit_state ||
        pid_in_namespace(task->group_leader->thread_pid, wanted.namespace) != wanted.pid)
        return 0;
    struct wire_thread_registers thread = {
        .tid = pid_in_namespace(task->thread_pid, wanted.namespace)};
    arch_registers(as_pointer(bpf_task_pt_regs(task)), thread.general);
    read_kept_vectors(task, thread.vectors);
    bpf_seq_write(context->meta->seq, &thread, sizeof thread);
    return 0;
}
