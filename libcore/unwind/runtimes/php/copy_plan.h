#pragma once

/* The plan that copies what call_chain.h and backtrace.h read. Its root is the executor's globals.
 */

#include "libcore/unwind/runtime.h"

void php_plan_copy(const struct runtime *runtime, struct copy_plan *plan);
