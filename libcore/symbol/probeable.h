#pragma once

/*
 * Tells which instructions can take a uprobe. The kernel refuses some, silently if the file is not
 * loaded yet, and some kernels emulate others wrongly.
 */

#include "libcore/base/macros.h"

enum { LONGEST_INSTRUCTION = 15 };

/* The instruction is at the start of `bytes`. */
bool is_probeable_on_x86(const uint8_t bytes[static LONGEST_INSTRUCTION]);
bool is_probeable_on_arm(uint32_t word);

static inline bool is_vector_prefix(uint8_t byte)
{
    return byte == 0xc4 || byte == 0xc5 || byte == 0x62;
}
