#pragma once

/* How a system call looks from the kernel on this CPU. */

#include "libcore/linux/bpf/program/kernel.h"

struct __attribute__((preserve_access_index)) pt_regs {
    unsigned long ax, bx, cx, dx, si, di, bp, sp, ip, orig_ax;
    unsigned long r8, r9, r10, r11, r12, r13, r14, r15;
};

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

static __always_inline __u64 arch_stack_pointer(const struct pt_regs *registers)
{
    return registers->sp;
}

static __always_inline __u64 arch_program_counter(const struct pt_regs *registers)
{
    return registers->ip;
}

/* In the order of perf events. Returns whether the code is 32-bit. */
static __always_inline bool arch_registers(const struct pt_regs *registers, __u64 *values)
{
    *values++ = registers->ax;
    *values++ = registers->bx;
    *values++ = registers->cx;
    *values++ = registers->dx;
    *values++ = registers->si;
    *values++ = registers->di;
    *values++ = registers->bp;
    *values++ = registers->sp;
    *values++ = registers->ip;
    *values++ = registers->r8;
    *values++ = registers->r9;
    *values++ = registers->r10;
    *values++ = registers->r11;
    *values++ = registers->r12;
    *values++ = registers->r13;
    *values++ = registers->r14;
    *values = registers->r15;
    /* The selector follows the program counter; kernels declare it in different ways. */
    enum { USER32_CS = 0x23 };
    __u16 selector = 0;
    bpf_probe_read_kernel(&selector, sizeof selector, &registers->ip + 1);
    return selector == USER32_CS;
}
