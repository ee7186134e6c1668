#pragma once

/* The instructions of x86 and aarch64 code, whichever CPU we run on. */

#include "libcore/record/timed.h"
#include "libcore/symbol/instruction.h"

/*
 * Appends them without their places, so that they cover every byte. The code's rows are not used.
 * False for another machine's.
 */
bool disassemble(instruction_list *list, const struct function_code *code, uint64_t start,
                 bool is_att);
