#pragma once

/* The plan that copies what stack.h and code.h read of a thread. Its root is the rb_thread_t. */

#include "libcore/unwind/runtime.h"

void ruby_plan_copy(const struct runtime *runtime, struct copy_plan *plan);
