#pragma once

/* Decodes the tables that lead from a place in V8's code to a place in a script. */

#include "libcore/unwind/runtimes/node/layout.h"

struct v8_bytes {
    const uint8_t *data;
    size_t size;
};

enum { V8_UNKNOWN = -1, V8_NOT_INLINED = -1 };
/* The bytecode offset of a function that has not reached its first bytecode. */
enum { V8_FUNCTION_ENTRY = -1 };

struct v8_position {
    int64_t script_offset; /* in characters, or V8_UNKNOWN */
    int32_t inlining_id;   /* an index of the code's inlining positions, or V8_NOT_INLINED */
};

struct v8_position v8_position_unpack(uint64_t bits);

/* The last position at or before an offset in bytecode or machine code. False if there is none. */
bool v8_find_position(struct v8_bytes table, bool has_breakable_bit, int64_t code_offset,
                      struct v8_position *position);

/*
 * The offset of the bytecode that an offset in baseline code was compiled from. It is false unless
 * the table and the bytecode end together, which shows that the sizes are this V8's.
 */
bool v8_find_bytecode_offset(struct v8_bytes table, struct v8_bytes bytecode,
                             const struct v8_bytecode_sizes *sizes, uint64_t code_offset,
                             int64_t *bytecode_offset);

/* A call in optimised code. */
struct v8_safepoint {
    uint64_t return_offset;
    int64_t deoptimization_index; /* or V8_UNKNOWN */
};

/*
 * Finds it by a return address's offset. When V8 discards code that is on a stack, it points that
 * at a trampoline, which does as well. `table` starts at the safepoint table's length, and each
 * entry has `extra_size` bytes that its header does not tell of.
 */
bool v8_find_safepoint(struct v8_bytes table, size_t header_size, size_t extra_size,
                       uint64_t offset, struct v8_safepoint *safepoint);

/* A function that the deoptimiser would make a frame for. */
struct v8_translated_frame {
    int64_t bytecode_offset, literal_index;
};

/* Lists those of the translation at `start`, outermost first. Returns how many, or 0. */
size_t v8_list_translated_frames(struct v8_bytes translations, size_t start,
                                 const char *operand_counts, struct v8_translated_frame *frames,
                                 size_t capacity);
