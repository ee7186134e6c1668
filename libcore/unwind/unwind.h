#pragma once

/*
 * Steps from a thread's registers through its stack memory, frame by frame. See unwinder.h for the
 * whole way to a stack.
 *
 * Each step finds the caller's registers by the best means that the code at hand allows:
 *
 * 1. A language runtime's own knowledge of its frames (runtime.h).
 * 2. Its module's unwind tables (symbol/cfi.h). That is exact, and needs no frame pointers.
 * 3. The same with a guessed frame pointer (guess.h). /proc shows only a few registers of a blocked
 *    thread, and a function with a frame of variable size cannot be left without that one.
 * 4. For code without tables: the kernel's signal frame, a JIT trampoline's epilogue, or the chain
 *    of frame pointers.
 *
 * A frame that was reached by a guess is marked. The memory and the tables are the target's and may
 * be anything, so every step has to move up the stack, except out of a signal handler, and the
 * depth is bounded.
 */

#include "libcore/record/event.h"
#include "libcore/unwind/code_module.h"
#include "libcore/unwind/runtime_memory.h"

enum { MAX_KERNEL_FRAMES = 128, MAX_CAPTURED_FRAMES = MAX_KERNEL_FRAMES + MAX_STACK_FRAMES };

struct captured_stack {
    size_t depth;
    struct frame frames[MAX_CAPTURED_FRAMES]; /* innermost first */
    /*
     * Each frame's stack pointer, or 0 where it is unknown or in the kernel. Whatever an
     * interpreter keeps on the stack lies between those of two frames, which gives it its place.
     */
    uint64_t stack_pointers[MAX_CAPTURED_FRAMES];
    const char *thread_name; /* its runtime's, shorter than THREAD_NAME_SIZE; or NULL */
    enum gil_state gil;
    uint64_t gil_switches; /* with GIL_AWAITED: how often that has changed hands; 0 if unknown */
};

void captured_stack_add(struct captured_stack *stack, struct frame frame, uint64_t stack_pointer);
/* Moves the frames from `index` on outwards. False, with the stack cut there, if it is too deep. */
bool captured_stack_make_room(struct captured_stack *stack, size_t index, size_t count);
void captured_stack_insert(struct captured_stack *stack, size_t index, struct frame frame);
bool captured_stack_is_cut(const struct captured_stack *stack);

/* When a thread's registers and stack were taken. That decides what else may be read with them. */
enum moment {
    MOMENT_PAST,   /* at an event, since which the thread has gone on */
    MOMENT_RECENT, /* at a sample just now; it has gone on running */
    MOMENT_NOW,    /* it is still blocked or stopped there */
};

/* A thread at one moment. Any part may be missing. */
struct thread_snapshot {
    pid_t tid;
    pid_t inner_tid;            /* in its own PID namespace; the unwinder sets it for runtimes */
    struct registers registers; /* without an ABI if it has no user side */
    struct memory memory;       /* live, a copy of the stack, or a file */
    enum moment moment;
    int64_t time_ns; /* by clock_now_ns(): of that moment or before it; 0 if unknown */
    struct memory_copies heap_copies; /* of a runtime's frames, taken with the stack */
    const struct frame *kernel_frames;
    size_t kernel_depth;
    bool is_before_exec; /* so /proc may show another program's mappings by now */
};

typedef VEC(struct runtime *) runtime_list;

/* The frame that is to be added next. */
struct unwind_cursor {
    const struct code_map *map;
    const runtime_list *runtimes; /* or NULL */
    const struct thread_snapshot *thread;
    struct captured_stack *stack;
    const struct memory *memory;
    struct registers registers;
    bool after_call;  /* the program counter is a return address */
    bool guessed;     /* this frame was reached without the tables */
    uint64_t skipped; /* the start of a function that lies between this frame and the last, or 0 */
};

/* An address in the frame's current instruction. */
static inline uint64_t unwind_address(const struct unwind_cursor *cursor)
{
    return cursor->registers.values[cursor->registers.abi->pc] - cursor->after_call;
}

/* So many frames may be added in one step. */
enum { MAX_FRAMES_IN_STEP = 64 };

/* Adds the frame as the native code of `range`, in which it lies. */
void unwind_add_native(struct unwind_cursor *cursor, const struct code_range *range);
/* Appends the frames from there on. If the outermost was not reached, they end with PSEUDO_CUT. */
void unwind(struct unwind_cursor *cursor);
