#pragma once

/* The plan that copies what frames.h and code.h read of a thread. Its root is the PyThreadState. */

#include "libcore/unwind/runtime.h"

void python_plan_copy(const struct runtime *runtime, struct copy_plan *plan);
