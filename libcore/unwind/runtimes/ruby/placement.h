#pragma once

/*
 * Finds the native frame that runs each of Ruby's frames.
 *
 * Ruby keeps nothing on the native stack that leads to a frame. But each call from C to Ruby code
 * is one frame with the FINISH flag and one native frame of vm_exec_core(), so the two stacks fall
 * into groups that pair off. Within a group, a method in C that another has called goes just
 * outside the native frame of its function.
 */

#include "libcore/unwind/runtimes/ruby/stack.h"

/* Sets the `stack_address` of frames, of which there must be some. */
void ruby_place_frames(struct ruby *ruby, struct ruby_stack *stack,
                       const struct captured_stack *native);

/*
 * Whether JIT code has called the innermost frame, and the native stack is in that frame's
 * function. JIT code has no pc in a register, so only this shows that two stacks that were read
 * apart agree.
 */
bool ruby_is_in_cfunc_from_jit(const struct ruby *ruby, const struct ruby_stack *stack,
                               const struct captured_stack *native);
