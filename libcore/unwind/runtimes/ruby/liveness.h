#pragma once

/*
 * Reads the stack of a thread that goes on running.
 *
 * One read gives the control frames nearly of one moment. But `cfp`, which says where they end, and
 * the environments, which name the methods in C, each take another read, and Ruby makes dozens of
 * calls between two reads. A frame that has returned stays in memory. So going by `cfp` would show
 * old frames under new callers.
 *
 * Instead the copy is followed from the outermost frame inwards, for as long as the bytecode
 * explains each call: the caller is at a call of that name, or has passed that block, and the
 * callee is not at its `leave` instruction, where a frame that has returned stays. Some calls have
 * no such evidence, such as those from C to C. One of those counts if it is still there after
 * several more reads.
 */

#include "libcore/unwind/runtimes/ruby/stack.h"

/*
 * Leaves the live frames in `stack`, decoded. `is_torn` is set if the innermost of them may have
 * been in a call that ended too soon to be confirmed. False if the stack makes no sense.
 */
bool ruby_read_running_stack(struct ruby *ruby, const struct ruby_thread *thread,
                             struct ruby_stack *stack, bool *is_torn);
