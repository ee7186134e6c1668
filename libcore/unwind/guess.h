#pragma once

/*
 * /proc does not show a blocked thread's frame pointer, and a function that finds its frame by it
 * cannot be left without. This finds it on the stack: it lies just below the return address.
 */

#include "libcore/unwind/code_module.h"

/* Sets the frame pointer of the function at `address`, which lies in `range`. */
bool guess_frame_pointer(const struct code_map *map, const struct code_range *range,
                         uint64_t address, struct registers *registers,
                         const struct memory *memory);

/*
 * For a leaf whose return address is in a register that we lack. It sets the frame pointer to the
 * nearest frame record, which is that of the leaf's caller. Where that caller is cannot be known,
 * but `caller` is where it starts if its own caller shows that, or else 0.
 */
bool guess_frame_record(const struct code_map *map, struct registers *registers,
                        const struct memory *memory, uint64_t *caller);
