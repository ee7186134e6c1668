#pragma once

/* The loops in a function's code. */

#include "libcore/symbol/instruction.h"

enum { MAX_LOOP_LEVELS = 4 };

/* From the instruction that is jumped back to, up to the last that does so. */
struct code_loop {
    size_t first, last;
    unsigned level; /* 0 for one that overlaps no smaller one; no two of one level overlap */
};

typedef VEC(struct code_loop) loop_list;

/* Those that would need a further level are left out. */
loop_list loops_find(const instruction_list *instructions);
