#pragma once

/* How a system call looks from the kernel on this CPU. */

#include "libcore/collect/bpf/kernel.h"

static __always_inline bool arch_is_compat(const struct task_struct *task)
{
    enum { TS_COMPAT = 0x0002 };
    return task->thread_info.status & TS_COMPAT;
}

/* The call that a task is in, or a negative number if it entered the kernel some other way. */
static __always_inline long arch_call_number(const struct pt_regs *registers)
{
    return (long)registers->orig_ax;
}

static __always_inline void arch_arguments(const struct pt_regs *registers, bool compat,
                                           __u64 *arguments)
{
    if (compat) {
        arguments[0] = (__u32)registers->bx;
        arguments[1] = (__u32)registers->cx;
        arguments[2] = (__u32)registers->dx;
        arguments[3] = (__u32)registers->si;
        arguments[4] = (__u32)registers->di;
        arguments[5] = (__u32)registers->bp;
        /* Merging the branches' loads would leave one instruction with two relocations. */
        asm volatile("" ::: "memory");
        return;
    }
    arguments[0] = registers->di;
    arguments[1] = registers->si;
    arguments[2] = registers->dx;
    arguments[3] = registers->r10;
    arguments[4] = registers->r8;
    arguments[5] = registers->r9;
}
