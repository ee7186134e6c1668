#pragma once

/*
 * Copies and decodes the control frames of a thread's current fiber.
 *
 * A fiber's VM stack is one block. Control frames grow down from its end, to the execution
 * context's `cfp`. Values grow up from its start, and among them is each frame's environment: the
 * three words up to its `ep`, which are a method entry, the enclosing environment and flags. An
 * environment moves to the heap when a Proc captures it.
 *
 * These are read by runtime_read_frames(): the thread's `ec`, that context up to its `thread_ptr`,
 * the control frames from the innermost on, and the environments that are in the block.
 */

#include "libcore/unwind/runtimes/ruby/code.h"

enum ruby_frame_kind {
    RUBY_FRAME_UNREADABLE,
    RUBY_FRAME_ISEQ,
    RUBY_FRAME_CFUNC,
    RUBY_FRAME_HIDDEN, /* no backtrace shows it: a block in C, or a placeholder */
};

struct ruby_frame {
    uint64_t pc, iseq_address, self, ep;
    bool is_jit; /* JIT code has pushed or entered it; only for an iseq */

    /* These are set by ruby_decode_frame(). */
    enum ruby_frame_kind kind;
    bool is_finish; /* C has called it, so it has a call of the interpreter's loop to itself */
    const struct ruby_iseq *iseq;
    struct ruby_position position;
    const struct ruby_method *method; /* if its name needs one; or NULL */

    uint64_t stack_address; /* as in a heap frame */
};

struct ruby_stack {
    VEC(struct ruby_frame) frames; /* outermost first */
    size_t depth;                  /* how many of them `cfp` included */
    bool is_cut;                   /* the outermost are missing */
    uint64_t ec, start, end;       /* the last two are of the block */
    uint64_t outermost;            /* the address of the first of `frames` */
};

void ruby_stack_free(struct ruby_stack *stack);

/* Also copies up to `margin` frames past the innermost. False if the stack makes no sense. */
bool ruby_copy_stack(struct ruby *ruby, const struct ruby_thread *thread, size_t margin,
                     struct ruby_stack *stack);
void ruby_decode_frame(struct ruby *ruby, const struct ruby_stack *stack, struct ruby_frame *frame);
/* Both of those, for a thread that stands still or whose frames a tracer has copied. */
bool ruby_read_stack(struct ruby *ruby, const struct ruby_thread *thread, struct ruby_stack *stack);

/* Reads the process again. Returns how many of the first `count` frames are still the same calls.
 */
size_t ruby_count_unchanged(struct ruby *ruby, const struct ruby_stack *stack, size_t count);

/* Whether its name depends on its `method`. */
bool ruby_frame_needs_method(const struct ruby *ruby, const struct ruby_frame *frame);
