#pragma once

/* What the collectors need to know of the CPU. Each arch_*.c implements this. */

#include "libcore/collect/procfs.h"
#include "libcore/data/registers.h"

/* The registers to ask of perf events, as a mask of their numbers there. */
extern const uint64_t arch_perf_register_mask;

/* `values` has one entry for each bit of the mask. */
struct registers arch_registers_from_perf(const uint64_t *values, bool compat);
/* The few registers that /proc shows of a blocked thread. */
struct registers arch_registers_from_position(const struct task_position *position, bool compat);
