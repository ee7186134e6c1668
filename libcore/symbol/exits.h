#pragma once

/*
 * Where a function can be probed. A probe on its return address would break exceptions and deep
 * recursion, so its return instructions and tail jumps are probed instead.
 */

#include "libcore/symbol/instruction.h"
#include "libcore/symbol/symbols.h"

struct function_exit {
    enum leave leave; /* LEAVE_NOT for the places that tell a loop to its start from a call */
    uint64_t offset, target; /* of LEAVE_TABLE_JUMP, the second is that of the pointer */
    bool loops_back;
    char operand[64]; /* of LEAVE_COMPUTED */
};

struct function_exits {
    VEC(struct function_exit) items;
    bool loops_to_start;
};

/* Both return why it cannot be done safely, or NULL. */
const char *exits_check_entry(const struct image *image, uint64_t offset);
const char *exits_find(struct function_exits *exits, struct image *image,
                       struct symbol_table *symbols, struct code_extent function);
