#pragma once

/*
 * Joins a runtime's frames with the native ones, and marks those that only --native shows.
 *
 * Heap frames and a copy of the stack are of one moment only if the thread stood still, or if the
 * tracer copied both. Otherwise joining them could show a call that never happened. A tracer, whose
 * stack has to be that of its event, then gets the native frames alone. A sampler gets the heap
 * frames, which are as fair a sample, and only those native frames for which there is evidence.
 * Either way a pseudo-frame stands for what is missing.
 *
 * The evidence is the interpreter's instruction pointer, in the registers that the unwinder has
 * recovered for a call of the interpreter's loop. If that was on the line which the heap shows now,
 * then that line did make the native calls inside it. Words on the stack are no evidence, since
 * earlier calls leave theirs behind.
 */

#include "libcore/unwind/runtime.h"

static inline bool interleave_is_one_moment(const struct thread_snapshot *thread)
{
    return thread->moment == MOMENT_NOW || thread->heap_copies.count;
}

/* In bytes, of a native frame; 0 if unknown. */
static inline uint64_t interleave_frame_size(const struct captured_stack *stack, size_t index)
{
    const uint64_t *pointers = stack->stack_pointers + index;
    return index + 1 < stack->depth && pointers[0] && pointers[1] ? pointers[1] - pointers[0] : 0;
}

/* Adds the frames that the runtime's `read_frames` gives. */
void interleave_heap_frames(struct runtime *runtime, const struct thread_snapshot *thread,
                            struct captured_stack *stack);

/* If the stack has frames of the program, marks the runtime's own and those that started it. */
void interleave_mark_interpreter(const struct runtime *runtime, struct captured_stack *stack);
