#pragma once

/*
 * Names PHP's frames as debug_backtrace() does, and gives each its place among the native ones.
 *
 * The engine keeps the current instruction in a register, and saves it in the frame only before it
 * calls out. So the innermost frame has the line of that register, or no line.
 */

#include "libcore/unwind/runtimes/php/php.h"

/* The `read_frames` of the runtime. */
void php_read_backtrace(struct runtime *runtime, const struct thread_snapshot *thread,
                        const struct captured_stack *native, struct heap_stack *out);
