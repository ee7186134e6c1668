#pragma once

/* The types of disassembled code: an instruction, what it does, and a function's list of them. */

#include "libcore/base/vec.h"
#include "libcore/record/stack.h"

/* How an instruction leaves its function. */
enum exit_kind {
    EXIT_NONE,
    EXIT_BY_RETURN,
    EXIT_BY_JUMP,       /* to another function, which returns on its behalf */
    EXIT_BY_TABLE_JUMP, /* the same, through a pointer at a fixed address */
    EXIT_BY_COMPUTED,   /* either that, or a jump within it */
};

enum trait {
    TRAIT_DIVIDES = 1 << 0,
    TRAIT_LOCKS = 1 << 1,
    TRAIT_X87 = 1 << 2,
    TRAIT_CONVERTS = 1 << 3,
    TRAIT_JUMPS = 1 << 4,
    TRAIT_CALLS = 1 << 5,
    TRAIT_HAS_TARGET = 1 << 6, /* it is known where it jumps or calls */
    TRAIT_LEAVES = 1 << 7,     /* it never goes on to the next one */
    TRAIT_USES_SLOT = 1 << 8,  /* it reads the frame, in the way that a variable is kept there */
    TRAIT_KEEPS = 1 << 9,      /* only an optimiser would take that register, or align code */
    TRAIT_UNKNOWN = 1 << 10,   /* bytes that could not be decoded */
};

struct instruction {
    uint64_t offset, target; /* as in a frame */
    uint32_t size;
    unsigned traits;
    const struct source_location *location;
    const char *callee; /* or NULL */
    char text[96];
};

typedef VEC(struct instruction) instruction_list;

/* A disassembled function. */
struct disassembly {
    const struct function *function;
    int64_t modified_ns; /* of its file; 0 if unknown */
    instruction_list instructions;
};

/* The instruction that holds an offset, or NULL. */
static inline const struct instruction *instruction_at(const instruction_list *list,
                                                       uint64_t offset)
{
    const size_t after = vec_partition(list, i, list->items[i].offset <= offset);
    const struct instruction *found = after ? &list->items[after - 1] : NULL;
    return found && offset - found->offset < found->size ? found : NULL;
}
