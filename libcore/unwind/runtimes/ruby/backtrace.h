#pragma once

/* Turns a thread's control frames into those that Thread#backtrace would give. */

#include "libcore/unwind/runtime.h"

/* A runtime kind's `read_frames`. */
void ruby_read_backtrace(struct runtime *runtime, const struct thread_snapshot *snapshot,
                         const struct captured_stack *native, struct heap_stack *out);
