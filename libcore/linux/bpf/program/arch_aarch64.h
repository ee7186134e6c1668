#pragma once

/* How a system call looks from the kernel on this CPU. */

#include "libcore/linux/bpf/program/kernel.h"

struct __attribute__((preserve_access_index)) pt_regs {
    __u64 regs[31], sp, pc, pstate, orig_x0;
    __s32 syscallno;
};

static __always_inline bool arch_is_compat(const struct task_struct *task)
{
    enum { TIF_32BIT = 22 };
    return task->thread_info.flags >> TIF_32BIT & 1;
}

/* The call that a task is in, or a negative number if it entered the kernel some other way. */
static __always_inline long arch_call_number(const struct pt_regs *registers)
{
    return registers->syscallno;
}

static __always_inline void arch_arguments(const struct pt_regs *registers,
                                           bool compat __attribute__((unused)), __u64 *arguments)
{
    arguments[0] = registers->orig_x0;
    arguments[1] = registers->regs[1];
    arguments[2] = registers->regs[2];
    arguments[3] = registers->regs[3];
    arguments[4] = registers->regs[4];
    arguments[5] = registers->regs[5];
}

static __always_inline __u64 arch_stack_pointer(const struct pt_regs *registers)
{
    return registers->sp;
}

static __always_inline __u64 arch_program_counter(const struct pt_regs *registers)
{
    return registers->pc;
}

/* In the order of perf events, which is the kernel's. Returns whether the code is 32-bit. */
static __always_inline bool arch_registers(const struct pt_regs *registers, __u64 *values)
{
    enum { COUNT = 33, MODE_32 = 0x10 };
    bpf_probe_read_kernel(values, COUNT * sizeof *values, registers);
    return registers->pstate & MODE_32;
}
