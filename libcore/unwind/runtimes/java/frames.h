#pragma once

/*
 * Steps through the frames of HotSpot's generated code, for the unwinder.
 *
 * - An interpreted frame is found by its frame pointer, and holds its Method and its bytecode.
 * - A compiled frame has the size that its nmethod records. Its frame pointer is an ordinary
 *   register, but it saves the caller's.
 * - A stub may have either kind of frame, or none, so the possible callers are tried in turn.
 *
 * The stack may be a copy of some time ago, and the code is read as it is now. So a frame is named
 * only if its caller is sound too: a return address at which the compiler has recorded a call, or
 * an interpreted frame whose bytecode lies in its method.
 *
 * A thread that leaves Java code notes its last Java frame in an anchor. That is used where there
 * is one of the right moment, since the native frames in between may be hard to unwind.
 */

#include "libcore/unwind/runtimes/java/java_frame.h"

/* The state of the capture that is under way. */
struct stack_walk {
    enum instruction_set instruction_set;
    struct java_frame anchor; /* the next Java frame outwards, if its `sp` is not 0 */
    bool has_met_java;
    size_t frozen_index; /* of the mark for a virtual thread's frames in the heap, or 0 */
};

void frames_begin(struct jvm *jvm, const struct thread_snapshot *thread);
enum step frames_step(struct jvm *jvm, struct unwind_cursor *cursor);
/* Goes on from the anchor, if the stack is cut in the native frames before that. */
void frames_resume(struct jvm *jvm, const struct thread_snapshot *thread,
                   struct captured_stack *stack);
