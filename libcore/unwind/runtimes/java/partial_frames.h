#pragma once

/*
 * Tells from the instructions of a compiled Java method how much of its frame exists. HotSpot
 * records only the size of the whole frame, and a sample may fall in a prologue or an epilogue.
 * There the slot for the return address would be looked for in the caller's frame, or beyond.
 */

#include "libcore/base/macros.h"

enum instruction_set { INSTRUCTIONS_X86_64, INSTRUCTIONS_AARCH64 };

struct frame_shape {
    uint64_t size;           /* from the stack pointer to the caller's */
    bool has_fp;             /* the caller's is saved, two words below that; else it is unchanged */
    bool has_return_address; /* it is one word below that; else it is in the link register */
};

static inline struct frame_shape whole_frame(uint64_t size)
{
    return (struct frame_shape){.size = size, .has_fp = true, .has_return_address = true};
}

/* At a function's first instruction. */
struct frame_shape no_frame(enum instruction_set set);

/* After the `size` bytes of `code`, which begins at the method's entry. */
struct frame_shape shape_in_prologue(enum instruction_set set, const uint8_t *code, size_t size,
                                     uint64_t frame_size);

enum { MAX_EPILOGUE_SIZE = 48 };

/* At the first instruction of `code`, which is anywhere after the prologue. */
struct frame_shape shape_in_body(enum instruction_set set, const uint8_t *code, size_t size,
                                 uint64_t frame_size);
