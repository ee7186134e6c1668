#pragma once

/* From registers and stack memory to a stack of frames. */

#include "libcore/unwind/code_module.h"

/*
 * Fills `frames`, which has room for MAX_STACK_FRAMES, from the innermost, and returns how many.
 * A stack whose outermost frame was not reached ends with PSEUDO_CUT.
 */
size_t unwind(const struct code_map *map, struct registers registers, const struct memory *memory,
              struct frame *frames);
