#pragma once

/* Evaluates the DWARF expressions that unwind tables use. It has no branches, so it always ends. */

#include <elfutils/libdw.h>

#include "libcore/linux/registers.h"

struct expression_input {
    const struct registers *registers;
    const struct memory *memory;
    uint64_t frame_address;
};

enum expression_result { EXPRESSION_FAILED, EXPRESSION_ADDRESS, EXPRESSION_VALUE };

enum expression_result expression_evaluate(const Dwarf_Op *operations, size_t count,
                                           const struct expression_input *input, uint64_t *result);
