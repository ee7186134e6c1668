#pragma once

/*
 * Steps from a thread's registers through its stack memory, frame by frame. Only unwinder.c and the
 * tests call this; see there for the whole way to a stack.
 *
 * Each step finds the caller's registers by the best means that the code at hand allows:
 *
 * 1. Its module's unwind tables (symbol/cfi.h). That is exact, and needs no frame pointers.
 * 2. The same with a guessed frame pointer (guess.h). /proc shows only a few registers of a blocked
 *    thread, and a function with a frame of variable size cannot be left without that one.
 * 3. For code without tables: the kernel's signal frame, a JIT trampoline's epilogue, or the chain
 *    of frame pointers.
 *
 * A frame that was reached by a guess is marked. The memory and the tables are the target's and may
 * be anything, so every step has to move up the stack, except out of a signal handler, and the
 * depth is bounded.
 */

#include "libcore/unwind/code_module.h"

enum { MAX_KERNEL_FRAMES = 128, MAX_CAPTURED_FRAMES = MAX_KERNEL_FRAMES + MAX_STACK_FRAMES };

struct captured_stack {
    size_t depth;
    struct frame frames[MAX_CAPTURED_FRAMES]; /* innermost first */
    /*
     * Each frame's stack pointer, or 0 where it is unknown or in the kernel. Whatever an
     * interpreter keeps on the stack lies between those of two frames, which gives it its place.
     */
    uint64_t stack_pointers[MAX_CAPTURED_FRAMES];
};

void captured_stack_add(struct captured_stack *stack, struct frame frame, uint64_t stack_pointer);

/* Appends the user's frames. If the outermost was not reached, they end with PSEUDO_CUT. */
void unwind(const struct code_map *map, struct registers registers, const struct memory *memory,
            struct captured_stack *stack);
