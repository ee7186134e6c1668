#pragma once

/* What the collectors need to know of the CPU. Each arch_*.c implements this. */

#include "libcore/base/range.h"
#include "libcore/linux/proc/procfs.h"
#include "libcore/linux/registers.h"

/* The registers to ask of perf events, as a mask of their numbers there. */
extern const uint64_t arch_perf_register_mask;

/* `values` has one entry for each bit of the mask. */
struct registers arch_registers_from_perf(const uint64_t *values, bool compat);
/* The few registers that /proc shows of a blocked thread. */
struct registers arch_registers_from_position(const struct task_position *position, bool compat);

/* Whether a blocked thread runs 32-bit code, going by where that is. */
static inline bool arch_position_is_compat(const struct task_position *position)
{
    return position->sp && (position->sp | position->pc) <= UINT32_MAX;
}

/* Which word of the kernel's pt_regs a register of that name is, from 1; or 0. */
unsigned arch_register_word(const char *name);

/* `words` are the kernel's pt_regs. */
struct registers arch_registers_from_kernel(const uint64_t *words);

extern const struct arch_convention {
    /* As operands: those of a function as it begins, and its result as it returns. */
    const char *arguments, *go_arguments, *link, *result;
    /* Those of a system call, until it has returned; the second for 32 bits. */
    const char *call_arguments[2];
    unsigned ip_word, call_number_word, word_count;
    /* In struct thread_info: what says that a call is one of 32 bits. */
    const char *compat_member;
    uint32_t compat_mask;
} arch_convention;

/* The bytes of NT_PRFPREG that a function has to preserve. */
extern const struct range arch_kept_vectors;
