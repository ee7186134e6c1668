#pragma once

/* The plan that copies what contexts.h and statements.h read. Its root is the first interpreter:
 * Perl has no list of the others, so their threads are not copied. */

#include "libcore/unwind/runtime.h"

void perl_plan_copy(const struct runtime *runtime, struct copy_plan *plan);
