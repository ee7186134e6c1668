#pragma once

/*
 * /proc does not show a blocked thread's frame pointer, and a function that finds its frame by it
 * cannot be left without. This finds it on the stack: it lies just below the return address.
 */

#include "libcore/symbol/code_map.h"

/* Sets the frame pointer of the function at `address`, which lies in `range`. */
bool guess_frame_pointer(const struct code_map *map, const struct code_range *range,
                         uint64_t address, struct registers *registers,
                         const struct memory *memory);
