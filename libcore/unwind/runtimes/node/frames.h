#pragma once

/* Steps through V8's frames on a thread's stack. */

#include "libcore/unwind/runtimes/node/heap.h"

enum step v8_step(struct v8 *v8, struct unwind_cursor *cursor);
