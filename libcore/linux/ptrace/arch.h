#pragma once

/* The registers of a thread that we have stopped. Each arch_*.c here implements this. */

#include "libcore/linux/proc/wait.h"
#include "libcore/linux/ptrace/call.h"

/* Whether the rest works for a 32-bit program. */
extern const bool arch_handles_compat;
/*
 * Whether a stop shows all the arguments of the call that it has landed in. If not, that call can
 * be repaired only if the thread was seen asleep in it.
 */
extern const bool arch_keeps_arguments;

/* The instruction that makes a call. */
extern const struct memory_copy arch_call_instruction;

bool arch_read_stopped_registers(pid_t tid, struct registers *registers);

/* These three are for a stop inside the kernel's handling of signals, as after PTRACE_INTERRUPT. */

/* Where it is; and the call that it may be on its way out of, with the result so far. */
bool arch_read_stopped_call(pid_t tid, bool compat, struct task_position *position,
                            int64_t *result);
/*
 * Makes sure that it is on its way out of that call, and completes the call's arguments. `before`
 * is where it was just before the stop.
 */
bool arch_confirm_stopped_call(pid_t tid, struct call *call, const struct task_position *before);
/* Has the kernel restart the call unless a handler runs. False where it is too late for that. */
bool arch_ask_for_restart(pid_t tid);

/* These two also work at a call's exit. `pc` is the address after the call's instruction. */

/* Puts the thread before that instruction, about to make this call. */
bool arch_rewind_to_call(pid_t tid, uint64_t pc, const struct call *call);
/* Puts it after the instruction, as if this call had returned `result`. */
bool arch_return_from_call(pid_t tid, uint64_t pc, const struct call *call, int64_t result);
