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
 * then that line did make the native calls inside it. A word on the stack counts only if the loop
 * reloads it just after its call, since earlier calls leave theirs behind.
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

/* The frame offsets of a function that the runtime's module exports; empty if there is none. */
static inline struct range interleave_find_function(const struct runtime *runtime, const char *name)
{
    struct image *image = runtime->module->image;
    uint64_t offset;
    const struct code_extent *code =
        image_find_export(image, name, &offset) ? image_function_at(image, offset) : NULL;
    return code ? (struct range){.start = code->start, .end = code->start + code->size}
                : (struct range){0};
}

/* The first native frame from `index` on that is in such a function, or else the depth. */
static inline size_t interleave_find_frame(const struct runtime *runtime,
                                           const struct captured_stack *stack, size_t index,
                                           struct range function)
{
    while (index < stack->depth && (stack->frames[index].module != runtime->module->number ||
                                    !range_has(function, stack->frames[index].offset)))
        index++;
    return index;
}

/* The registers that the unwinder has recovered for the native frame at that place, or NULL. */
static inline const struct registers *interleave_registers(const struct runtime *runtime,
                                                           uint64_t stack_pointer)
{
    return vec_find(item, &runtime->host->frame_registers,
                    item->values[item->abi->sp] == stack_pointer);
}

/* Adds the frames that the runtime's `read_frames` gives. */
void interleave_heap_frames(struct runtime *runtime, const struct thread_snapshot *thread,
                            struct captured_stack *stack);

/* If the stack has frames of the program, marks the runtime's own and those that started it. */
void interleave_mark_interpreter(const struct runtime *runtime, struct captured_stack *stack);
