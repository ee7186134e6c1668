#pragma once

/* Finds the loops in a function's machine code, and how they nest. */

#include "libcore/symbol/instruction.h"

enum { MAX_LOOP_LEVELS = 4 };

/* A range of instructions, from a jump target to the last jump back to it. */
struct code_loop {
    size_t first, last;
    unsigned level; /* 0 for one that overlaps no smaller one; no two of one level overlap */
};

typedef VEC(struct code_loop) loop_list;

/* Loops nested beyond MAX_LOOP_LEVELS are left out. */
loop_list loops_find(const instruction_list *instructions);
