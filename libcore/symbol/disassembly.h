#pragma once

/* Disassembles x86 and aarch64 code with capstone, whichever CPU we run on. */

#include "libcore/record/timed_sample.h"
#include "libcore/symbol/instruction.h"

/*
 * Fills the list with instructions that cover every byte, without source locations. The code's
 * rows are not used. Returns false for code of another architecture.
 */
bool disassemble(instruction_list *list, const struct function_code *code, uint64_t start,
                 bool is_att);
