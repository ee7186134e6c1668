#pragma once

/*
 * Joins a runtime's frames with the native ones, and marks those that only --native shows.
 *
 * Heap frames and a copy of the stack are of one moment only if the thread stood still, or if the
 * tracer copied both. Otherwise joining them could show a call that never happened. A sampler then
 * gets the heap frames alone, which are as fair a sample. A tracer, whose stack has to be that of
 * its event, gets the native frames alone. Either way a pseudo-frame stands for what is missing.
 */

#include "libcore/unwind/runtime.h"

/* Adds the frames that the runtime's `read_frames` gives. */
void interleave_heap_frames(struct runtime *runtime, const struct thread_snapshot *thread,
                            struct captured_stack *stack);

/* If the stack has frames of the program, marks the runtime's own and those that started it. */
void interleave_mark_interpreter(const struct runtime *runtime, struct captured_stack *stack);
